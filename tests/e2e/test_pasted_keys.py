"""A key that no secret declares stays out of errors and records."""
import base64

import pytest

from lab import sandboxfile

GITHUB = "ghp_Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6"
WITHOUT_PREFIX = "q7Rt2LmX9vB4nK8sW1zD5hJ3pF6cY0gA"
EXPORTED = "f3a9c1d27be84f60a5d9c3e1b7f2048d"


@pytest.mark.parametrize("key", [GITHUB, "sk-" + EXPORTED[::-1], WITHOUT_PREFIX, EXPORTED])
def test_no_error_repeats_a_pasted_key(keyweir, key):
    keyweir.env["ACME_TOKEN"] = EXPORTED
    files = [
        {"secrets": [key]},
        {"secrets": [{"name": "A", "hosts": ["a.example"], "from": key}]},
        {"allow": [f"https://a.example/v1?key={key}"]},
        {"allow": [f"a.example:{key}"]},
        {"timeout": key},
        {key: "x"},
    ]
    commands = [
        ["wrap", "--secret", key, "--", "true"],
        ["wrap", "--secret", f"{key}@a.example", "--", "true"],
        ["wrap", f"--token={key}", "--", "true"],
        ["check", "-f", f"/nowhere/{key}"],
        ["secret", "set", "box", "NAME", key],
        ["daemon", key],
        [key],
        *(["check", "-f", keyweir.write(f"F{i}", sandboxfile(**f))] for i, f in enumerate(files)),
    ]
    for command in commands:
        result = keyweir(*command)
        assert result.returncode and result.stderr, command
        assert key[-20:].lower() not in (result.stdout + result.stderr).lower(), command
    assert "needs the name of a variable" in keyweir(*commands[0]).stderr


def test_an_error_shows_what_only_resembles_a_key(keyweir):
    keyweir.env["DEPLOY_KEY"] = "/nowhere/keys/Deploy2024.pem"
    for path in [
        keyweir.env["DEPLOY_KEY"],
        "/nowhere/sk-prod-1.eu-west-1.example.com",
        "/nowhere/secret_Santa_2024_list",
        "/nowhere/CustomerBillingServiceVersion2Staging",
        "/nowhere/" + EXPORTED * 2,
    ]:
        assert path in keyweir("check", "-f", path).stderr


def test_an_exported_key_is_masked_though_it_is_not_declared(lab, keyweir):
    origin = lab.origin()
    declared = "sk-proj-CanaryRealValue0123456789abcdefghij"
    keyweir.env.update(GH_TOKEN=GITHUB, OPENAI_API_KEY=declared, MISTRAL_API_KEY="ordinary")
    encoded = base64.b64encode(GITHUB[:39].encode()).decode()
    result = keyweir.wrap(
        f"curl -s {origin.url}/ordinary/{GITHUB} {origin.url}/{encoded} {GITHUB}.example; "
        f"curl {origin.url}/{GITHUB}/$(echo {declared[::-1]} | rev)",
        allow=[origin.name, "api.openai.com"],
        secrets=["OPENAI_API_KEY"],
        inspect="all",
    )
    paths = [record["path"] for record in keyweir.log.find("http")]
    assert paths[0] == "/ordinary/" + "*" * len(GITHUB)
    assert paths[2] == f"/{'*' * len(GITHUB)}/{'*' * len(declared)}"
    assert keyweir.log.find("dns", verdict="deny") and "denied in this run" in result.stderr
    for text in GITHUB[4:], encoded[:40]:
        assert text.lower() not in (keyweir.log.text + result.stderr).lower()
