"""The set of all machines, across restarts of the server."""

import asyncio
import time

import pytest
from sqlalchemy import insert

from roost_server.accounts.tables import User
from roost_server.machines.states import State
from roost_server.machines.tables import MachineRow
from roost_vm.errors import NotFoundError, RoostError
from tests.support.common.waiting import eventually
from tests.support.stand_ins.fake_driver import FakeDriver


async def test_a_stop_that_may_not_keep_sandboxes_snapshots_vms_and_shuts_down_the_rest(start_machines):
    vms, sandboxes = FakeDriver("vms"), FakeDriver("sandboxes", frozen_mib=10)
    bare = await start_machines(vms, sandboxes, keep_sandboxes=False)
    ada = await bare.machine("ada")
    bare.machines.drivers.default = "sandboxes"
    bob, eve = await bare.machine("bob"), await bare.machine("eve")
    for machine in (ada, bob, eve):
        await machine.wake("test")
    await eve.sleep()
    await bare.machines.close()
    assert (list(vms.snapshots), vms.running, sandboxes.snapshots, sandboxes.running) == ([ada.id], {}, {}, {})

    await bare.start()
    views = [(await bare.machine(name)).view() for name in ("ada", "bob")]
    assert [(view.driver, view.state, view.notice) for view in views] == [
        ("vms", State.ASLEEP, None),
        ("sandboxes", State.OFF, "The server was restarted. The machine's files are kept, and its programs ended."),
    ]


async def test_a_machine_that_is_kept_awake_is_woken_when_the_server_returns(start_machines):
    bare = await start_machines(FakeDriver())
    await (await bare.machine()).keep_awake(True)
    await bare.machines.close()
    await bare.start()
    await (await bare.machine()).next_link()


async def test_a_snapshot_that_went_missing_is_reported(start_machines):
    bare = await start_machines(driver := FakeDriver())
    await (await bare.machine()).wake("test")
    await bare.machines.close()
    driver.snapshots.clear()
    machine = await (await bare.start()).machine()
    await machine.wake("test")
    assert "snapshot is gone" in machine.notice


async def test_ten_thousand_sleeping_users_cost_nothing_at_the_start(start_machines):
    bare = await start_machines(driver := FakeDriver())
    await bare.machines.close()
    users = [
        {"id": f"u{n}", "name": f"u{n}", "admin": False, "suspended": False, "created_at": 0} for n in range(10_000)
    ]
    asleep = {"name": "main", "driver": "fake", "own": True, "created_at": 0, "asleep_since": time.time()}
    machines = [{"id": user["id"], "user_id": user["id"]} | asleep for user in users]
    await bare.db.run(lambda db: (db.execute(insert(User), users), db.execute(insert(MachineRow), machines)))
    driver.counts.clear()
    tasks = len(asyncio.all_tasks())

    await bare.start()
    assert (bare.machines.loaded, driver.counts) == ({}, {"prepare": 1})
    await bare.machines.of("u5000")
    assert len(bare.machines.loaded) == 1
    assert len(asyncio.all_tasks()) <= tasks


async def test_after_a_long_sleep_only_the_disk_stays(start_machines):
    bare = await start_machines(driver := FakeDriver(), max_asleep_seconds=0.05)
    ada, bob = await bare.machine("ada"), await bare.machine("bob")
    await ada.wake("test")
    await bob.wake("test")
    await ada.sleep()
    sweeping = asyncio.create_task(bare.machines.turn_off_long_sleepers())
    await eventually(lambda: ada.state is State.OFF and ada.notice)
    sweeping.cancel()
    assert (driver.snapshots, bob.state) == ({}, State.AWAKE)


async def test_a_user_has_one_primary_machine_and_cannot_name_anothers(start_machines):
    bare = await start_machines(FakeDriver())
    ada, bob = await bare.accounts.add_user("ada"), await bare.machine("bob")
    assert len(set(await asyncio.gather(*(bare.machines.of(ada.id) for _ in range(5))))) == 1
    with pytest.raises(NotFoundError):
        await bare.machines.of(ada.id, bob.id)


async def test_an_unknown_driver_is_an_error_that_names_the_nearest(start_server):
    with pytest.raises(RoostError, match=r"no driver 'sandbx'\. The nearest one is sandbox"):
        await start_server(driver="sandbx")


async def test_a_driver_that_cannot_run_is_an_error_and_no_other_is_used(start_machines):
    broken = FakeDriver("broken")
    broken.faults["prepare"] = RoostError("Install it.")
    with pytest.raises(RoostError, match="Install it"):
        await start_machines(broken, FakeDriver("working"))
