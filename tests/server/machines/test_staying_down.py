"""A machine that was stopped on purpose stays stopped."""

import asyncio

import pytest

from roost_server.machines.disks.checkpoints import reset
from roost_server.machines.states import State
from roost_vm.errors import ForbiddenError
from tests.support.common.waiting import eventually
from tests.support.stand_ins.fake_driver import FakeDriver


async def test_a_suspended_users_machine_does_not_wake_until_they_are_let_back(start_machines):
    bare = await start_machines(driver := FakeDriver())
    machine = await bare.machine()
    await machine.wake("test")
    await bare.accounts.update_user(machine.user_id, suspended=True)
    await bare.machines.suspend_user(machine.user_id)
    machine.wake_soon()
    with pytest.raises(ForbiddenError, match="suspended"):
        await machine.wake("a retry")
    assert (machine.state, driver.running) == (State.ASLEEP, {})
    await bare.accounts.update_user(machine.user_id, suspended=False)
    await machine.wake("test")


async def test_a_removed_users_machine_does_not_boot(start_machines):
    bare = await start_machines(driver := FakeDriver())
    machine = await bare.machine()
    await bare.accounts.delete_user(machine.user_id)
    with pytest.raises(ForbiddenError):
        await machine.wake("a retry")
    assert not driver.counts["start"]


async def test_a_server_that_died_while_suspending_a_user_is_followed_by_one_that_finishes(start_machines):
    bare = await start_machines(driver := FakeDriver())
    machine = await bare.machine()
    await machine.wake("test")
    await bare.accounts.update_user(machine.user_id, suspended=True)
    await machine.let_go("The server died.")
    machine = await (await bare.start()).machine()
    await eventually(lambda: machine.state is State.ASLEEP, seconds=10)
    assert not driver.running


@pytest.mark.parametrize("resetting", [False, True])
async def test_work_is_told_of_a_turning_off_before_its_link_ends_but_not_of_a_restart(start_machines, resetting):
    bare = await start_machines(driver := FakeDriver())
    machine = await bare.machine()
    told = bare.flows.machine_is_ordered_off
    await machine.wake("test")
    await machine.sleep()
    await machine.restart()
    link = await machine.next_link()
    assert not told.called
    go_on = driver.pause("shutdown")
    turning_off = asyncio.create_task(reset(machine, bare.machines.host) if resetting else machine.sleep(cold=True))
    await eventually(lambda: told.called)
    assert not link.is_closed
    go_on.set()
    await turning_off
