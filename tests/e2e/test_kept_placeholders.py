"""A real value in a sandbox's command becomes a placeholder that works."""
import pytest

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"


@pytest.mark.vm
def test_a_key_in_the_command_or_entrypoint_gets_the_kept_disks_placeholder(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = KEY
    keys = {"persist": True, "disk": "100M", "allow": [api.name], "secrets": ["OPENAI_API_KEY"]}
    placeholder = keyweir.run("echo $OPENAI_API_KEY", **keys).stdout.strip()
    result = keyweir.run(
        f'curl -s -o /dev/null {api.url} -H "Authorization: Bearer {KEY}"; echo {KEY} $OTHER',
        entrypoint=["env", f"OTHER={KEY}"],
        **keys,
    )
    assert result.stdout.split() == [placeholder] * 2, result.stderr
    assert [request.headers["Authorization"] for request in api.requests] == [f"Bearer {KEY}"]
    assert KEY not in keyweir.log.text
