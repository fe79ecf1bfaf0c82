"""For `with-servers`: `ports` prints two free ports; `prepare` fills and checks the servers."""

import gzip
import os
import socket
import sys
import time
from collections.abc import Callable
from urllib.parse import urlsplit

BUCKET = "lake"
START_SECONDS = 120

# The tests in tests/sql/cloud read these and never change them.
SAMPLES = {
    "samples/orders/day=1/a.json": b'{"k":1,"amount":10}\n{"k":2,"amount":20}\n',
    "samples/orders/day=2/b.json": b'{"k":3,"amount":30}\n',
    "samples/orders/day=2/c.json.gz": gzip.compress(b'{"k":4,"amount":40}\n', compresslevel=0),
    "samples/orders/day=2/d.json.tmp": b'{"k":',
    "samples/orders/_staging/e.json": b'{"k":-1}\n',
    "samples/orders/_SUCCESS": b"",
    "samples/orders-old/f.json": b'{"k":-2}\n',
    "samples/odd/a b.csv": b"k\n1\n",
    "samples/odd/a%20b.csv": b"k\n2\n",
    "samples/odd/a+b&c#d?.csv": b"k\n3\n",
    "samples/odd/größe/[x].csv": b"k\n4\n",
}


def print_free_ports() -> None:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        print(first.getsockname()[1], second.getsockname()[1])


def wait_for(endpoint: str) -> None:
    url, deadline = urlsplit(endpoint), time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        try:
            socket.create_connection((url.hostname, url.port or 80), timeout=1).close()
            return
        except OSError:
            time.sleep(0.1)
    sys.exit(f"Nothing listens at {endpoint}.")


def expect_refusal(what: str, request: Callable[[], object], refusal: type[Exception]) -> None:
    """A server that ignored a condition would let the tests pass while they proved nothing."""
    try:
        request()
    except refusal:
        return
    sys.exit(f"The server accepted {what}.")


def prepare_s3() -> None:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import ClientError

    wait_for(os.environ["TEST_S3_ENDPOINT"])
    s3 = boto3.client(
        "s3",
        endpoint_url=os.environ["TEST_S3_ENDPOINT"],
        region_name=os.environ["TEST_S3_REGION"],
        aws_access_key_id=os.environ["TEST_S3_KEY_ID"],
        aws_secret_access_key=os.environ["TEST_S3_SECRET"],
        # MinIO answers 503 until it is ready.
        config=Config(defaults_mode="legacy", retries={"mode": "standard", "max_attempts": 10}),
    )
    s3.create_bucket(Bucket=BUCKET)
    for key, content in SAMPLES.items():
        s3.put_object(Bucket=BUCKET, Key=key, Body=content, IfNoneMatch="*")
    taken = {"Bucket": BUCKET, "Key": next(iter(SAMPLES))}
    expect_refusal("a second create-only PUT", lambda: s3.put_object(**taken, IfNoneMatch="*"), ClientError)
    expect_refusal("a GET of another version", lambda: s3.get_object(**taken, IfMatch='"0"'), ClientError)


def prepare_azure() -> None:
    from azure.core import MatchConditions
    from azure.core.exceptions import ResourceExistsError, ResourceModifiedError
    from azure.storage.blob import ContainerClient

    wait_for(os.environ["TEST_AZURE_ENDPOINT"])
    account = {"account_name": os.environ["TEST_AZURE_ACCOUNT"], "account_key": os.environ["TEST_AZURE_KEY"]}
    container = ContainerClient(os.environ["TEST_AZURE_ENDPOINT"], BUCKET, credential=account)
    container.create_container()
    for key, content in SAMPLES.items():
        container.upload_blob(key, content)
    taken = container.get_blob_client(next(iter(SAMPLES)))
    expect_refusal("a second create-only PUT", lambda: taken.upload_blob(b""), ResourceExistsError)
    expect_refusal(
        "a GET of another version",
        lambda: taken.download_blob(etag='"0"', match_condition=MatchConditions.IfNotModified),
        ResourceModifiedError,
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["ports"]:
            print_free_ports()
        case ["prepare"]:
            prepare_s3()
            prepare_azure()
        case _:
            sys.exit(__doc__)
