"""A machine that was stopped on purpose stays stopped."""

import asyncio

import pytest

from roost_server.machines import State
from roost_server.machines.checkpoints import reset
from roost_vm.errors import ForbiddenError
from tests.support.fake_driver import FakeDriver
from tests.support.waiting import eventually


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
    await bare.accounts.remove_user(machine.user_id)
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


@pytest.mark.parametrize("turn_off", [lambda machine: machine.sleep(cold=True), reset], ids=["off", "reset"])
async def test_work_is_told_of_a_turning_off_before_its_link_ends_but_not_of_a_restart(start_machines, turn_off):
    bare = await start_machines(driver := FakeDriver())
    machine = await bare.machine()
    told = asyncio.create_task(machine.turned_off())
    await machine.wake("test")
    await machine.sleep()
    await machine.restart()
    link = await machine.next_link()
    assert not told.done()
    go_on = driver.pause("shutdown")
    turning_off = asyncio.create_task(turn_off(machine))
    assert "turned off" in await told
    assert not link.is_closed
    go_on.set()
    await turning_off
