"""Chunks in a real MinIO."""

import io

import msgspec
import pytest

from roost_server.machines.fleet.bucket import Bucket
from roost_server.store.s3 import lent_objects
from roost_server.store.settings import StoreSettings
from roost_vm.errors import UnavailableError
from roost_vm.link.messages.fleet import Manifest, Piece

pytestmark = pytest.mark.slow


async def test_a_runner_can_only_read_and_add_its_own_machines_chunks(minio):
    bucket = Bucket(StoreSettings(**minio.settings), keep_seconds=60)
    access, other = await bucket.lend("mine"), await bucket.lend("other")
    lent_objects(other).put("chunk", io.BytesIO(b"theirs"))
    lent_objects(access).put("chunk", io.BytesIO(b"mine"))
    with pytest.raises(UnavailableError, match="AccessDenied"):
        lent_objects(access).delete("chunk")
    with pytest.raises(UnavailableError, match="AccessDenied"):
        lent_objects(msgspec.structs.replace(access, root=other.root)).get("chunk", io.BytesIO())
    await bucket.clear("mine")
    assert minio.keys() == ["roost/disks/other/chunk"]


async def test_a_sweep_deletes_only_what_has_long_been_unused(minio):
    bucket = Bucket(StoreSettings(**minio.settings), keep_seconds=3600)
    objects = lent_objects(await bucket.lend("m"))
    for name in ("current", "just unused", "long unused"):
        objects.put(name, io.BytesIO(b"x"))
    retired = await bucket.sweep(
        "m", Manifest("image", 1, [Piece(0, 1, "current")]), {"current": 0, "long unused": 0}, 1
    )
    assert list(retired) == ["just unused"]
    assert [entry.key for entry in objects.entries()] == ["current", "just unused"]
