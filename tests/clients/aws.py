"""Calls S3 and another service with boto3, and then what its credential may not sign for."""
import io
import random

import boto3
import botocore.exceptions

s3 = boto3.client("s3", region_name="eu-west-1")
data = random.Random(0).randbytes(40 << 20)
s3.put_object(Bucket="bucket", Key="a b/ü+%//x", Body=data, Metadata={"note": "two  spaces"})
s3.upload_fileobj(io.BytesIO(data), "bucket", "in-parts")
s3.list_objects_v2(Bucket="bucket", Prefix="a b/", StartAfter="=&")
boto3.client("lambda", region_name="eu-west-1").invoke(
    FunctionName="arn:aws:lambda:f", Payload=data[: 5 << 20]
)
for service, region, call in ("sts", "eu-west-1", "get_caller_identity"), (
    "s3",
    "us-west-2",
    "list_buckets",
):
    try:
        getattr(
            boto3.client(service, region_name=region, endpoint_url="https://sts.amazonaws.com"),
            call,
        )()
    except (botocore.exceptions.ClientError, botocore.parsers.ResponseParserError):
        print("refused")
