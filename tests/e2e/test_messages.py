"""A mistake or a refusal is told in words that name its cause and its fix."""
import pytest

from lab import sandboxfile

KEY = "sk_live_CanaryRealValue0123456789abcdefghij"


def check(keyweir, **keys):
    return keyweir("check", "-f", keyweir.write("File", sandboxfile(**keys)))


def test_a_configuration_under_the_other_spelling_is_refused(keyweir):
    keyweir.env.pop("KEYWEIR_CONFIG", None)
    keyweir.env["XDG_CONFIG_HOME"] = str(keyweir.folder / "config")
    other = keyweir.write("config/keyweir/config.yml", "ceiling: {allow: [a.example]}\n")
    result = check(keyweir, allow=["b.example"])
    assert result.returncode == 2 and f"{other} is not read" in result.stderr
    keyweir.write("config/keyweir/config.yaml", "{}\n")
    assert check(keyweir, allow=["b.example"]).returncode == 0


def test_check_warns_of_a_passthrough_host_that_no_rule_allows(keyweir):
    keys = {"allow": ["*.a.example"], "passthrough": ["x.a.example", "b.example"]}
    result = check(keyweir, **keys)
    assert result.returncode == 0 and result.stdout.count("warning") == 1
    assert "'b.example' is under 'passthrough'" in result.stdout
    assert "warning" not in check(keyweir, mode="observe", **keys).stdout


@pytest.mark.parametrize("text", ["2001:db8::/129", "2001:db8::g", "fd00:1:2:3/64", "::1/x"])
def test_a_mistyped_ipv6_range_is_named_whole(keyweir, text):
    result = check(keyweir, block=[text])
    assert result.returncode == 2 and f"'{text}' is not an IPv6 address or range" in result.stderr


def test_a_refused_credential_comes_with_its_fix(lab, keyweir):
    api = lab.origin("api.stripe.com")
    keyweir.env["STRIPE_API_KEY"] = KEY
    keyweir.write("found", KEY)
    result = keyweir.wrap(
        f"curl -H 'Authorization: Bearer theirs' {api.url}; curl {api.url}/?api_key=theirs; "
        f"curl -d key=theirs {api.url}; curl {api.url}/$(cat found)",
        allow=[api.name],
        secrets=["STRIPE_API_KEY"],
    )
    *foreign, found = result.stdout.splitlines()
    places = ["header authorization", "query key api_key", "form field key"]
    for place, reply in zip(places, foreign, strict=True):
        assert place in reply.lower() and "'exclusive: false'" in reply
    assert "replace that key" in found and "not a fault" not in found
    assert "real value of STRIPE_API_KEY; replace that key" in result.stderr
    assert "theirs" not in result.stdout + result.stderr + str(keyweir.log.find("finding"))
    assert not any(request.body for request in api.requests)
