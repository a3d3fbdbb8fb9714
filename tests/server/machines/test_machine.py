"""A machine's life, on a driver whose steps can be made to fail."""

import asyncio
import itertools
import random
import time

import pytest

from roost_server.machines.lifecycle import attach, steps
from roost_server.machines.lifecycle.conductor import MAX_ORDERS
from roost_server.machines.states import Goal, State
from roost_vm.drivers.contract import SnapshotError
from roost_vm.errors import LimitError, RoostError, UnavailableError
from roost_vm.link.messages.core import Greet, Load, Shutdown, Sync
from tests.support.common.waiting import eventually
from tests.support.stand_ins.fake_driver import FakeDriver


@pytest.fixture
def driver():
    return FakeDriver()


@pytest.fixture
async def bare(start_machines, driver):
    return await start_machines(driver)


@pytest.fixture
async def machine(bare):
    return await bare.machine()


def calls(guest, kind):
    return [call for call in guest.calls if isinstance(call, kind)]


async def test_states_and_flows_come_in_order(bare, machine, driver):
    seen = []

    async def prepare(machine, link, cold):
        seen.append(("prepare", cold, machine.link))

    async def leave(machine, link):
        seen.append("leave")

    bare.flows.machine_wakes.side_effect = prepare
    bare.flows.machine_sleeps.side_effect = leave
    machine.watch(lambda machine: seen.append(machine.state))
    await machine.wake("test")
    guest = driver.running[machine.id].guest
    await machine.sleep()
    await machine.wake("test")
    await machine.sleep(cold=True)
    assert seen == [
        *("waking", ("prepare", True, None), "awake", "sleeping", "leave", "asleep"),
        *("waking", ("prepare", False, None), "awake", "sleeping", "leave", "off"),
    ]
    assert [call for call in guest.calls if not isinstance(call, Greet)] == [Sync(before_snapshot=True), Shutdown()]


async def test_a_guest_that_asks_to_boot_again_does_so_once_and_only_then_is_prepared(bare, machine, driver):
    guests = []

    async def always(machine, link):
        guests.append(driver.running[machine.id].guest)
        return True

    bare.flows.machine_has_booted.side_effect = always
    link = await machine.wake("test")
    (first,) = guests
    assert calls(first, Shutdown) == [Shutdown()]
    assert driver.running[machine.id].guest is not first
    bare.flows.machine_wakes.assert_called_once_with(machine, link, True)


async def test_each_wake_sets_the_clock_and_adds_entropy_before_the_link_is_given_out(machine, driver):
    await machine.wake("test")
    await machine.sleep()
    guest, answer = driver.snapshots[machine.id], driver.pause("greet")
    before, earlier = time.time(), len(guest.calls)
    waking = asyncio.create_task(machine.wake("a key"))
    await eventually(lambda: guest.calls[earlier:])
    assert (machine.link, waking.done()) == (None, False)
    answer.set()
    await waking
    first, *_, last = calls(guest, Greet)
    assert before <= last.time <= time.time()
    assert len(last.entropy) >= 32
    assert last.entropy != first.entropy


async def test_a_greeting_that_was_slow_to_arrive_is_repeated(machine, driver, monkeypatch):
    monkeypatch.setattr(attach, "CLOCK_ERROR_SECONDS", 0)
    await machine.wake("test")
    assert len(calls(driver.running[machine.id].guest, Greet)) == attach.GREETINGS


async def test_a_vmm_that_accepts_and_never_answers_gives_a_timeout_and_then_a_cold_boot(start_machines, driver):
    machine = await (await start_machines(driver, wake_seconds=0.05)).machine()
    await machine.wake("test")
    await machine.sleep()
    driver.silent_resumes = 1
    await machine.wake("test")
    assert driver.counts["start"] == 2
    assert "did not answer within 0.05 s" in machine.notice


async def test_an_unusable_snapshot_gives_a_cold_boot_and_the_user_is_told(bare, machine, driver):
    colds = []

    async def note(machine, link, cold):
        colds.append(cold)

    bare.flows.machine_wakes.side_effect = note
    await machine.wake("test")
    await machine.sleep()
    driver.faults["resume"] = SnapshotError("The disk changed after the snapshot.")
    await machine.wake("test")
    assert colds == [True, True]
    assert machine.view().notice.startswith("The disk changed after the snapshot. The machine was started afresh")


async def test_a_disk_that_fills_during_a_snapshot_leaves_a_machine_that_wakes(bare, machine, driver):
    await machine.wake("test")
    driver.fill_disk("suspend")
    await machine.sleep()
    assert (machine.state, driver.running, bare.capacity.used_mib) == (State.OFF, {}, 0)
    assert "No space left on device" in machine.notice
    await machine.wake("test")
    assert (driver.counts["start"], driver.counts["resume"]) == (2, 0)


async def test_a_vmm_killed_from_outside_is_reported_and_the_next_wake_boots(machine, driver):
    told = []
    machine.watch(lambda machine: told.append((machine.state, machine.reason)))
    await machine.wake("test")
    driver.running[machine.id].die()
    await eventually(lambda: (State.FAILED, "The VMM was killed by signal 9.") in told)
    await machine.wake("test")
    assert (machine.state, machine.reason, driver.counts["start"]) == (State.AWAKE, None, 2)


async def test_a_boot_that_fails_tells_everyone_who_waits_and_is_tried_again(machine, driver):
    driver.faults["start"] = RoostError("The image is missing.")
    errors = await asyncio.gather(machine.wake("one"), machine.wake("two"), return_exceptions=True)
    assert [str(error) for error in errors] == ["The image is missing."] * 2
    assert (machine.state, machine.reason) == (State.FAILED, "The image is missing.")
    await machine.wake("test")


async def test_twenty_wakes_at_once_with_one_during_sleeping_share_one_vmm(machine, driver):
    await machine.wake("test")
    saved = driver.pause("suspend")
    sleeping = asyncio.create_task(machine.sleep())
    await eventually(lambda: driver.counts["suspend"])
    early = asyncio.create_task(machine.wake("during sleeping"))
    await asyncio.sleep(0)
    saved.set()
    await sleeping
    links = await asyncio.gather(early, *(machine.wake("test") for _ in range(19)))
    assert set(links) == {machine.link}
    assert (driver.counts["start"], driver.counts["resume"]) == (1, 1)


async def test_a_wake_goes_on_when_its_caller_gives_up(machine, driver):
    booted = driver.pause("start")
    caller = asyncio.create_task(machine.wake("test"))
    await eventually(lambda: driver.counts["start"])
    caller.cancel()
    booted.set()
    await machine.next_link()
    assert driver.counts["start"] == 1


async def test_a_slow_start_says_what_it_may_be_doing(machine, driver, monkeypatch):
    monkeypatch.setattr(steps, "SLOW_START_SECONDS", 0)
    started = driver.pause("start")
    machine.wake_soon()
    assert "build an image" in await eventually(lambda: machine.reason)
    started.set()
    await machine.next_link()
    assert machine.reason is None


async def test_requests_cannot_pile_up_without_bound(machine):
    release = asyncio.Event()
    waiting = [asyncio.create_task(machine.at_rest(Goal.OFF, release.wait)) for _ in range(MAX_ORDERS)]
    await asyncio.sleep(0)
    with pytest.raises(LimitError, match=str(MAX_ORDERS)):
        await machine.sleep()
    release.set()
    await asyncio.gather(*waiting)


async def test_a_broken_link_is_mended_without_a_restart(machine, driver):
    old = await machine.wake("test")
    driver.running[machine.id].link.close()
    await old.closed()
    assert await machine.next_link() is not old
    assert (driver.counts["start"], machine.notice) == (1, None)


async def test_a_guest_that_keeps_dropping_its_link_is_stopped(bare, machine, driver):
    def drop(machine, link, cold):
        driver.running[machine.id].link.close()

    await machine.wake("test")
    bare.flows.machine_is_awake.side_effect = lambda *args: asyncio.get_running_loop().call_soon(drop, *args)
    drop(machine, None, False)
    await eventually(lambda: machine.state is State.FAILED)
    assert "dropped its link" in machine.reason
    assert not driver.running


async def test_an_idle_machine_sleeps_and_waiting_for_its_link_does_not_wake_it(start_machines, driver):
    machine = await (await start_machines(driver, idle_seconds=0.05)).machine()
    await machine.wake("test")
    await eventually(lambda: machine.state is State.ASLEEP)
    waiting = asyncio.create_task(machine.next_link())
    await asyncio.sleep(0)
    assert machine.state is State.ASLEEP
    assert await machine.wake("test") is await waiting


@pytest.mark.parametrize("by", ["hold", "keep awake", "cpu"])
async def test_work_keeps_a_machine_awake_until_the_ceiling(start_machines, driver, by):
    machine = await (await start_machines(driver, idle_seconds=0.02, max_awake_seconds=0.3)).machine()
    with machine.hold("the set-up"):
        await machine.keep_awake(by == "keep awake")
        await machine.wake("test")
        guest = driver.running[machine.id].guest
        if by == "hold":
            await eventually(lambda: machine.state is State.ASLEEP)
        elif by == "cpu":
            samples = itertools.count(1000, 1000)
            guest.cpu_seconds = lambda: next(samples)
            await eventually(lambda: len(calls(guest, Load)) > 1 or machine.notice)
    await eventually(lambda: machine.state is State.ASLEEP and machine.notice)
    assert "unattended" in machine.notice
    assert not machine.view().keep_awake


async def test_new_resources_and_a_new_roost_wait_for_a_cold_boot_which_is_offered(machine, driver):
    await machine.wake("test")
    assert not machine.view().outdated
    await machine.record.save(vcpus=7)
    await machine.sleep()
    await machine.wake("test")
    assert (machine.view().outdated, machine.record.spec().vcpus) == (True, 2)
    await machine.sleep(cold=True)
    await machine.wake("test")
    assert (machine.view().outdated, driver.running[machine.id].guest.spec.vcpus) == (False, 7)
    driver.outdated = True
    assert machine.view().outdated


async def test_stopping_the_server_gives_up_a_boot(bare, machine, driver):
    driver.pause("greet")
    waking = asyncio.create_task(machine.wake("test"))
    await eventually(lambda: driver.counts["greet"])
    await bare.machines.close()
    assert not driver.running
    with pytest.raises(UnavailableError, match="server is stopping"):
        await waking


@pytest.mark.parametrize("seed", range(4))
async def test_random_orders_and_faults_end_with_every_caller_answered_and_nothing_left(start_machines, driver, seed):
    """The fake driver also asserts that a machine never has two processes."""
    bare = await start_machines(driver, memory_mib=512, memory_budget_mib=1024)
    machines = [await bare.machine(name) for name in ("ada", "bob", "eve")]
    chance, callers = random.Random(seed), []

    def work_on(machine):
        async def work():
            for _ in range(3):
                assert machine.id not in driver.running, "the disk was handled while the machine ran"
                await asyncio.sleep(0)

        return machine.at_rest(chance.choice([Goal.ASLEEP, Goal.OFF]), work)

    for _ in range(120):
        machine = chance.choice(machines)
        instance, roll = driver.running.get(machine.id), chance.random()
        if roll < 0.7:
            order = chance.choice([lambda m: m.wake("test"), lambda m: m.sleep(chance.random() < 0.3), work_on])
            callers.append(asyncio.create_task(order(machine)))
        elif roll < 0.85:
            driver.fill_disk(chance.choice(["start", "resume", "suspend"]))
        elif instance and instance.link:
            chance.choice([instance.die, instance.link.close])()
        await asyncio.sleep(chance.choice([0, 0, 0.002]))
        assert len(driver.running) <= 2, "the memory budget is exceeded"
    await bare.machines.close()
    outcomes = await asyncio.gather(*callers, return_exceptions=True)
    errors = [each for each in outcomes if isinstance(each, BaseException)]
    assert [each for each in errors if not isinstance(each, RoostError) or "unexpectedly" in str(each)] == []
    assert (driver.running, bare.capacity.used_mib) == ({}, 0)
