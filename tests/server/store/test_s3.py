"""Objects in S3, when the connection or the service misbehaves."""

import asyncio
import io
import os

import pytest

from roost_server.machines.fleet.bucket import Bucket
from roost_server.store import s3
from roost_server.store.settings import StoreSettings
from roost_vm.errors import RoostError, UnavailableError
from tests.support.common.waiting import eventually

DATA = os.urandom(200_000)
CONFLICT = (409, "ConditionalRequestConflict")
NOT_IMPLEMENTED = (501, "NotImplemented")


@pytest.fixture
def service(faulty_s3, monkeypatch):
    monkeypatch.setattr(s3, "RETRY_SECONDS", (0, 0))
    return faulty_s3


def objects_in(service, **more):
    return s3.S3Store(StoreSettings(**service.settings | more)).under("users/ada")


async def put(objects, data=DATA):
    return await asyncio.to_thread(objects.put, "key", io.BytesIO(data), replace=False)


async def get(objects):
    await asyncio.to_thread(objects.get, "key", into := io.BytesIO())
    return into.getvalue()


@pytest.mark.parametrize("fault", ["cut", "garbled"])
async def test_a_bad_download_is_repeated_and_never_taken_as_whole(service, fault):
    await put(objects := objects_in(service))
    service.faults = [fault] * 2
    assert await get(objects) == DATA
    service.faults = [fault] * 3
    with pytest.raises(UnavailableError, match="did not arrive whole"):
        await get(objects)


async def test_a_write_that_met_a_conflict_is_repeated_and_never_taken_as_stored(service):
    objects = objects_in(service)
    service.faults = [CONFLICT] * 3
    with pytest.raises(UnavailableError, match="ConditionalRequestConflict"):
        await put(objects)
    service.faults = [CONFLICT] * 2
    assert await put(objects)
    assert not await put(objects, b"another")
    assert list(service.objects.values()) == [DATA]


async def test_a_store_without_sts_keeps_memory_but_serves_no_role_and_no_fleet(service):
    service.refusals["POST"] = NOT_IMPLEMENTED
    await put(objects := objects_in(service))
    assert await get(objects) == DATA
    with pytest.raises(UnavailableError, match="AssumeRole"):
        await get(objects_in(service, s3_role_arn="arn:aws:iam::123456789012:role/roost"))
    with pytest.raises(UnavailableError, match=r"AssumeRole.*fleet needs STS"):
        await Bucket(StoreSettings(**service.settings), 0).check()


@pytest.mark.parametrize("method", ["PUT", "GET", "DELETE"])
async def test_the_fleets_check_needs_every_right(service, method):
    bucket = Bucket(StoreSettings(**service.settings), 0)
    await bucket.check()
    assert not service.objects
    service.refusals[method] = (403, "AccessDenied")
    with pytest.raises(RoostError, match="AccessDenied"):
        await bucket.check()


@pytest.mark.e2e
@pytest.mark.slow
async def test_the_doctor_and_the_start_name_a_store_without_conditional_writes(service, start_server_process):
    service.faults = [NOT_IMPLEMENTED] * 10
    server = await start_server_process(**service.settings)
    assert "lacks conditional writes" in (await server.cli("doctor")).stdout
    await eventually(lambda: "lacks conditional writes" in server.output)


def test_only_aws_is_asked_for_the_use_of_a_buckets_kms_key():
    def grants(sts_host):
        return [each for each in s3.session_policy("aws", sts_host, "bucket", "roost/", True) if "kms:" in str(each)]

    [grant] = grants("sts.us-east-1.amazonaws.com")
    assert grant["Action"] == ["kms:Decrypt", "kms:GenerateDataKey"]
    assert grant["Condition"] == {"StringLike": {"kms:ViaService": "s3.*"}}
    assert not grants("minio.test")
