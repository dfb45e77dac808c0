"""SigV4 with no AWS client: each canonical request is spelt out, and signed here for comparison."""
import hashlib
import hmac

import pytest

KEY_ID, SECRET = "AKIACANARYREALKEYID0", "CanaryRealSecretKey/0123456789+abcdefghij"
BINDING = {
    "name": "AWS_SECRET_ACCESS_KEY",
    "hosts": ["*.amazonaws.com"],
    "sigv4": {"services": ["s3", "lambda"], "regions": ["eu-west-1"]},
}
SIGNED = "host;x-amz-date;x-note"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def authorization(key_id, scope, signature):
    fields = f"Credential={key_id}/{scope}, SignedHeaders={SIGNED}, Signature={signature}"
    return f"AWS4-HMAC-SHA256 {fields}"


@pytest.fixture
def origin(lab):
    return lab.origin("service.eu-west-1.amazonaws.com")


@pytest.fixture
def send(keyweir, origin):
    keyweir.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    box = keyweir.start(allow=[origin.name], secrets=[BINDING])

    def put(target, scope, **more):
        claim = authorization(box.env["AWS_ACCESS_KEY_ID"], f"20200101/{scope}/aws4_request", "0")
        headers = {"Authorization": claim, "X-Amz-Date": "20200101T000000Z", "X-Note": "a   b"}
        return box.request(f"https://{origin.name}{target}", "PUT", b"body", {**headers, **more})

    return put


@pytest.mark.parametrize(
    "service, target, path, query",
    [
        ("lambda", "/a%20b//c/?z=1&a=%7e&a=%2f&flag", "/a%2520b/c/", "a=%2F&a=~&flag=&z=1"),
        ("s3", "/a%20b//c:d", "/a%20b//c%3Ad", ""),
    ],
)
def test_a_request_is_signed_again(origin, send, service, target, path, query):
    assert send(target, f"eu-west-1/{service}").status == 200
    (request,) = origin.requests
    time = request.headers["X-Amz-Date"]
    scope = f"{time[:8]}/eu-west-1/{service}/aws4_request"
    fields = f"host:{origin.name}\nx-amz-date:{time}\nx-note:a b\n"
    canonical = "\n".join(["PUT", path, query, fields, SIGNED, sha256(b"body")])
    key = f"AWS4{SECRET}".encode()
    statement = f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{sha256(canonical.encode())}"
    for text in *scope.split("/"), statement:
        key = hmac.digest(key, text.encode(), "sha256")
    assert request.headers["Authorization"] == authorization(KEY_ID, scope, key.hex())
    assert request.body == b"body" and not time.startswith("2020")


@pytest.mark.parametrize(
    "scope, headers",
    [
        ("eu-west-1/iam", {}),
        ("us-east-1/s3", {}),
        ("eu-west-1/s3", {"X-Amz-Content-Sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}),
    ],
    ids=["service", "region", "signed chunks"],
)
def test_what_may_not_be_signed_is_refused(origin, send, scope, headers):
    assert send("/", scope, **headers).headers["X-Keyweir-Denied"]
    assert not origin.connections
