import asyncio

import pytest

from roost_server.machines.limits import capacity
from roost_server.machines.limits.capacity import MemoryUse, choose_room
from roost_server.machines.states import State
from roost_vm.errors import LimitError
from tests.support.common.waiting import eventually
from tests.support.stand_ins.fake_driver import FakeDriver


@pytest.mark.parametrize(
    ("uses", "short_mib", "chosen"),
    [
        ([MemoryUse(512, 10), MemoryUse(512, 90), MemoryUse(512, 50)], 512, [1]),
        ([MemoryUse(512, 10), MemoryUse(512, 90), MemoryUse(512, 50)], 600, [1, 2]),
        ([MemoryUse(512, 0), MemoryUse(512, 1)], 512, []),
        ([MemoryUse(512, 90), MemoryUse(512, 0)], 1024, []),
        ([MemoryUse(512, 0, leaving=True), MemoryUse(512, 90)], 512, []),
        ([MemoryUse(512, 9000, frozen=True), MemoryUse(512, 10)], 512, [1]),
        ([MemoryUse(512, 9000, frozen=True), MemoryUse(512, 0)], 512, [0]),
        ([MemoryUse(512, 0, surplus=True), MemoryUse(512, 10)], 512, [1]),
        ([MemoryUse(512, 0), MemoryUse(512, 0, surplus=True)], 512, [1]),
    ],
)
def test_who_makes_room(uses, short_mib, chosen):
    assert choose_room(uses, short_mib) == chosen


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(capacity, "MIN_IDLE_SECONDS", 1e-9)
    monkeypatch.setattr(capacity, "RETRY_SECONDS", 0.01)


async def test_a_full_host_puts_the_longest_idle_machine_to_sleep(start_machines, impatient):
    bare = await start_machines(FakeDriver(), memory_mib=512, memory_budget_mib=1024)
    ada, bob, eve = [await bare.machine(name) for name in ("ada", "bob", "eve")]
    await ada.wake("test")
    await bob.wake("test")
    ada.touch()
    await eve.wake("test")
    assert [ada.state, bob.state, eve.state] == [State.AWAKE, State.ASLEEP, State.AWAKE]
    assert bare.capacity.used_mib == 1024


async def test_one_users_busy_machines_cannot_keep_another_user_waiting(start_machines, impatient):
    bare = await start_machines(FakeDriver(), memory_mib=512, memory_budget_mib=1024)
    first, bob = await bare.machine("ada"), await bare.machine("bob")
    second, third = [await bare.machines.add(first.user_id, name, first.driver.name) for name in ("second", "third")]
    with first.hold("a turn"), second.hold("a turn"), bob.hold("a turn"):
        await first.wake("test")
        await second.wake("test")
        waiting = asyncio.create_task(third.wake("test"))
        await eventually(lambda: third.reason)
        await bob.wake("test")
        assert [first.state, second.state, third.state] == [State.AWAKE, State.ASLEEP, State.WAKING]
    await waiting


async def test_wakes_queue_in_order_with_a_reason_while_the_host_is_busy(start_machines, impatient):
    bare = await start_machines(FakeDriver(), memory_mib=512, memory_budget_mib=512)
    ada, bob, eve = [await bare.machine(name) for name in ("ada", "bob", "eve")]
    with bob.hold("a turn"):
        with ada.hold("a turn"):
            await ada.wake("test")
            first = asyncio.create_task(bob.wake("test"))
            await eventually(lambda: bob.reason)
            second = asyncio.create_task(eve.wake("test"))
            await eventually(lambda: eve.reason)
            assert (bob.state, ada.state) == (State.WAKING, State.AWAKE)
            assert "budget of 512 MiB" in bob.reason
            assert "1 ahead" in eve.reason
        await first
        assert (bob.reason, eve.state) == (None, State.WAKING)
    await second


async def test_a_queued_wake_holds_up_neither_other_orders_nor_the_servers_stop(start_machines):
    bare = await start_machines(FakeDriver(), memory_mib=512, memory_budget_mib=512)
    ada, bob = await bare.machine("ada"), await bare.machine("bob")
    with ada.hold("a turn"):
        await ada.wake("test")
        waking = asyncio.create_task(bob.wake("test"))
        await eventually(lambda: bob.reason)
        await bob.sleep(cold=True)
        assert not waking.done()
        await bare.machines.close()
    with pytest.raises(Exception, match="server is stopping"):
        await waking


async def test_a_frozen_machine_is_turned_off_when_its_memory_is_needed(start_machines, impatient):
    bare = await start_machines(FakeDriver(frozen_mib=300), memory_mib=512, memory_budget_mib=700)
    ada, bob = await bare.machine("ada"), await bare.machine("bob")
    await ada.wake("test")
    await ada.sleep()
    assert bare.capacity.used_mib == 300
    await bob.wake("test")
    assert ada.state is State.OFF
    assert "needed the memory" in ada.notice


async def test_a_machine_larger_than_the_budget_is_refused_at_once(start_machines):
    bare = await start_machines(FakeDriver(), memory_mib=1024, memory_budget_mib=512)
    with pytest.raises(LimitError, match="ROOST_MEMORY_BUDGET_MIB"):
        await (await bare.machine()).wake("test")
