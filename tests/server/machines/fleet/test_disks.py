"""Fencing: only the newest run can say what a machine's disk is."""

import pytest

from roost_server.machines.fleet.bucket import still_retired
from roost_server.machines.fleet.disks import FencedError, FleetDisks, manifest_of
from roost_vm.errors import RoostError
from roost_vm.link.messages.fleet import Identity, Manifest

OLD, NEW = Manifest("image", 1, []), Manifest("image", 2, [])


async def test_a_run_that_was_replaced_or_released_changes_nothing(server, ada):
    fleet_disks, machine = FleetDisks(server.parts.db), await server.parts.machines.of(ada.id)
    assert (await ada.refused("GET", "/api/v1/machine/copy")).status == 404
    stale = (await fleet_disks.raise_fence(machine.id)).fence
    await fleet_disks.claim(machine.id, Identity(stale, "1", "east"), "first run")
    assert await ada.get("/api/v1/machine/copy") == {"node": "east", "saved_at": None, "unsaved": True}

    fence = (await fleet_disks.raise_fence(machine.id)).fence
    await fleet_disks.claim(machine.id, Identity(fence, "2", "west"), "second run")
    await fleet_disks.commit(machine.id, fence, NEW)
    with pytest.raises(FencedError):
        await fleet_disks.commit(machine.id, stale, OLD)
    with pytest.raises(FencedError):
        await fleet_disks.claim(machine.id, Identity(stale, "1", "east"), "first run")
    with pytest.raises(FencedError):
        await fleet_disks.release(machine.id, stale)
    await fleet_disks.release(machine.id, fence)
    with pytest.raises(FencedError):
        await fleet_disks.commit(machine.id, fence, OLD)
    row = await fleet_disks.read(machine.id)
    assert (manifest_of(row), row.node_name, row.unsaved) == (NEW, "west", False)

    await fleet_disks.forget_disk(machine.id)
    row = await fleet_disks.raise_fence(machine.id)
    assert (row.fence, row.manifest, row.last_run) == (fence + 1, None, None)


def test_unused_chunks_stay_for_a_while_and_the_oldest_go_first():
    retired = {"expired": 0, "old": 50, "recent": 90, "in use again": 60}
    unused = ["expired", "old", "recent", "new"]
    assert still_retired(unused, retired, now=100, keep_seconds=100, most=9) == {"old": 50, "recent": 90, "new": 100}
    assert still_retired(unused, retired, now=100, keep_seconds=100, most=2) == {"recent": 90, "new": 100}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "set s3_bucket"),
        ({"nomad_url": "localhost:4646"}, "nomad_url must be a URL"),
        ({"s3_bucket": "b", "s3_access_key": "k", "s3_secret_key": "s"}, "Nomad cannot be reached"),
    ],
)
async def test_a_fleet_that_cannot_work_is_refused_at_the_start(start_server, settings, complaint):
    nowhere = {"nomad_url": "http://127.0.0.1:9", "s3_endpoint": "http://127.0.0.1:9"}
    with pytest.raises(RoostError, match=complaint):
        await start_server(driver="nomad", **nowhere | settings)
