"""A `*` inside a name stays within one label, wherever names are matched or compared."""
import dns.rcode
import pytest

from lab import sandboxfile

VERTEX, BEDROCK = "*-aiplatform.googleapis.com", "bedrock-runtime.*.amazonaws.com"


def check(keyweir, **keys):
    return keyweir("check", "-f", keyweir.write("Sandboxfile", sandboxfile(**keys)))


def is_resolved(box, name):
    return box.query(name).rcode() == dns.rcode.NOERROR


def test_patterns_allow_block_spare_and_bind(lab, keyweir):
    allowed = ["us-east5-aiplatform.googleapis.com", "bedrock-runtime.eu-west-1.amazonaws.com"]
    denied = [
        "aiplatform.googleapis.com",
        "evil.us-aiplatform.googleapis.com",
        "bedrock-runtime.evil.s3.amazonaws.com",
        "bedrock-runtime.amazonaws.com",
        "asia-east1-aiplatform.googleapis.com",
    ]
    pinned = lab.origin("asia-south1-aiplatform.googleapis.com")
    vertex, bedrock, *others = map(lab.origin, allowed + denied)
    keyweir.env["ACME"] = "Canary-real-value"
    box = keyweir.start(
        allow=[VERTEX.upper() + ".", BEDROCK],
        block=[{"host": "asia-" + VERTEX, "except": ["asia-south" + VERTEX]}],
        passthrough=["asia-" + VERTEX],
        secrets=[{"name": "ACME", "hosts": ["us-" + VERTEX]}],
    )
    key = {"X-Api-Key": box.env["ACME"]}
    assert box.request(vertex.url, headers=key).status == 200
    assert box.request(bedrock.url, headers=key).status == 403
    assert vertex.requests[0].headers["X-Api-Key"] == "Canary-real-value" and not bedrock.requests
    assert box.request(bedrock.url).status == box.request(pinned.url).status == 200
    assert not box.log.wait("connect", host=pinned.name)["inspected"]
    for origin in others:
        assert not is_resolved(box, origin.name) and not origin.connections, origin.name


def test_a_pattern_has_its_own_limits_before_a_wider_wildcard(lab, keyweir):
    names = [lab.origin(f"api-{number}.example.com").name for number in range(3)]
    other = lab.origin("www.example.com")
    box = keyweir.start(
        allow=["*.example.com", {"host": "api-*.example.com", "limits": {"names": 2}}]
    )
    assert [is_resolved(box, name) for name in [*names, other.name]] == [True, True, False, True]
    box.log.wait("finding", kind="limit_names")


@pytest.mark.parametrize("where", ["ceiling", "vault"])
def test_a_pattern_must_lie_within_what_the_host_grants(keyweir, where):
    for granted, wanted, fits in [
        (VERTEX, VERTEX, True),
        (VERTEX, "us-" + VERTEX, True),
        (VERTEX, "us-east5-aiplatform.googleapis.com", True),
        ("*.amazonaws.com", BEDROCK, True),
        ("us-" + VERTEX, VERTEX, False),
        (VERTEX, "*.googleapis.com", False),
        (VERTEX, "*.us-aiplatform.googleapis.com", False),
        (VERTEX, "*aiplatform.googleapis.com", False),
        (BEDROCK, "*.*.amazonaws.com", False),
    ]:
        if where == "ceiling":
            keyweir.config, keys = {"ceiling": {"allow": [granted]}}, {}
        else:
            keyweir.config = {"vault": {"acme": {"command": ["true"], "hosts": [granted]}}}
            keys = {"secrets": [{"name": "ACME", "from": "vault:acme", "hosts": [wanted]}]}
        result = check(keyweir, allow=[wanted], **keys)
        assert result.returncode == (0 if fits else 2), (granted, wanted, result.stderr)
        assert fits or where in result.stderr


@pytest.mark.parametrize(
    "host, says",
    [
        (".example.com", 'both example.com and "*.example.com"'),
        ("*example.com", "last two labels"),
        ("example.*", "last two labels"),
        ("api.*.com", "last two labels"),
        ("10.0.*.*", "10.0.0.0/8"),
        ("10.*.0.1", "10.0.0.0/8"),
        ("**.example.com", "one '*'"),
        ("b\u00fc*.example.com", "not a pattern"),
    ],
)
def test_a_mistaken_wildcard_is_refused_with_the_fix(keyweir, host, says):
    result = check(keyweir, allow=[host])
    assert result.returncode == 2 and says in result.stderr


def test_check_shows_a_pattern_as_it_is_compared(keyweir):
    shown = check(keyweir, allow=["API-*.b\u00fccher.example"]).stdout
    assert "api-*.xn--bcher-kva.example:" in shown
    many = check(keyweir, allow=[f"a{number}*.example.com" for number in range(1025)])
    assert many.returncode == 2 and "more than 1024" in many.stderr
