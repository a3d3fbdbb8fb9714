"""A real MinIO on loopback."""

import os
import subprocess
import time
import urllib.request
import uuid
from types import SimpleNamespace

import pytest

from tests.support.common.programs import conda_program
from tests.support.common.server import free_port

KEY, SECRET = "roost-test", "roost-test-secret"


def s3_client(url, key=KEY, secret=SECRET, token=None):
    import boto3

    return boto3.Session(key, secret, token, "us-east-1").client("s3", endpoint_url=url)


@pytest.fixture(scope="session")
def _minio_url(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
    environment = {"PATH": os.environ["PATH"], "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET} | quiet
    command = [conda_program("minio-server", "minio"), "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while not _answers(f"http://{address}/minio/health/cluster"):
                assert process.poll() is None, "MinIO did not start"
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.kill()


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url):
            return True
    except OSError:
        return False


@pytest.fixture
def minio(_minio_url):
    """A new bucket: `minio.settings` point a server at it, and `minio.client` has every right."""
    bucket, client = f"roost-{uuid.uuid4().hex}", s3_client(_minio_url)
    client.create_bucket(Bucket=bucket)
    settings = {"s3_bucket": bucket, "s3_endpoint": _minio_url, "s3_access_key": KEY, "s3_secret_key": SECRET}

    def keys():
        return [item["Key"] for item in client.list_objects_v2(Bucket=bucket).get("Contents", ())]

    return SimpleNamespace(url=_minio_url, bucket=bucket, client=client, settings=settings, keys=keys)
