"""boto3 signs with placeholders, and the gate's signatures are checked with botocore's code."""
import re
import sys

import pytest

from lab import REPOSITORY

pytestmark = pytest.mark.clients
KEY_ID, SECRET, TOKEN = (
    "AKIACANARYREALKEYID0",
    "CanaryRealSecretKey/0123456789+abcdefghij",
    "Canary-session",
)
HOSTS = ["bucket.s3.eu-west-1.amazonaws.com", "lambda.eu-west-1.amazonaws.com", "sts.amazonaws.com"]
# Those that botocore signs by S3's rule for paths.
S3_NAMES = ["s3", "s3-outposts", "s3-object-lambda", "s3express"]
BINDING = {
    "name": "AWS_SECRET_ACCESS_KEY",
    "hosts": ["*.amazonaws.com"],
    "exclusive": True,
    "sigv4": {"services": ["s3", "lambda"], "regions": ["eu-west-1"]},
}


def signature_holds(request):
    from botocore import auth, awsrequest, credentials

    key_id, region, service, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(\S+)/(\S+)/aws4_request, "
        r"SignedHeaders=(\S+), Signature=(\w+)",
        request.headers["Authorization"],
    ).groups()
    signer = (auth.S3SigV4Auth if service in S3_NAMES else auth.SigV4Auth)(
        credentials.Credentials(key_id, SECRET), service, region
    )
    again = awsrequest.AWSRequest(
        request.method,
        f"https://{request.headers['Host']}{request.path}",
        {name: request.headers[name] for name in names.split(";")},
        request.body,
    )
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    expected = signer.signature(
        signer.string_to_sign(again, signer.canonical_request(again)), again
    )
    return (key_id, signature) == (KEY_ID, expected)


class AnswersEverything(dict):
    def __contains__(self, _):
        return True

    def __getitem__(self, _):
        return lambda exchange, _: exchange.reply(
            b"<R><UploadId>1</UploadId></R>", headers={"ETag": "x"}
        )


@pytest.mark.parametrize("token", [None, TOKEN])
def test_boto3_is_signed_again_for_the_named_services_and_regions(lab, keyweir, token):
    s3, functions, sts = map(lab.origin, HOSTS)
    s3.routes = functions.routes = AnswersEverything()
    keyweir.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    keyweir.env.update({"AWS_SESSION_TOKEN": token} if token else {})
    box = keyweir.start(allow=["*.amazonaws.com"], secrets=[BINDING])
    assert re.fullmatch("AKIA[A-Z0-9]{16}", box.env["AWS_ACCESS_KEY_ID"]) and "anary" not in str(
        box.env
    )
    assert (
        box.sh([sys.executable, REPOSITORY / "tests/clients/aws.py"], check=True).stdout
        == "refused\n" * 2
    )
    assert sum(request.size for request in s3.requests if request.method == "PUT") == 80 << 20
    assert functions.requests[0].size == 5 << 20 and not sts.requests
    for request in s3.requests + functions.requests:
        assert signature_holds(request) and request.headers["X-Amz-Security-Token"] == token
    assert len(box.log.find("finding", kind="secret_misuse")) == 2
    theirs = box.sh(f"curl -s {s3.url} --aws-sigv4 aws:amz:eu-west-1:s3 -u AKIASTRANGER:theirs")
    assert "is exclusive" in theirs.stdout
    echoed = box.sh(
        f"curl -s {sts.url} --aws-sigv4 aws:amz:eu-west-1:s3 -u $AWS_ACCESS_KEY_ID:any"
    ).stdout
    assert "Credential=" + "*" * 20 in echoed and "canary" not in echoed.lower()


def test_only_s3s_own_names_sign_the_path_as_it_is(lab, keyweir):
    from botocore import auth, awsrequest, credentials

    origin = lab.origin("service.eu-west-1.amazonaws.com")
    keyweir.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    services = [*S3_NAMES, "s3tables", "s3vectors"]
    box = keyweir.start(
        allow=[origin.name],
        secrets=[{**BINDING, "sigv4": {"services": services, "regions": ["eu-west-1"]}}],
    )
    login = credentials.Credentials(box.env["AWS_ACCESS_KEY_ID"], "placeholder")
    for service in services:
        request = awsrequest.AWSRequest("GET", origin.url + "/tables/arn%3Aaws%3Abucket%2Fb")
        auth.SigV4Auth(login, service, "eu-west-1").add_auth(request)
        assert box.request(request.url, headers=dict(request.headers)).status == 200
        assert signature_holds(origin.requests[-1]), service
