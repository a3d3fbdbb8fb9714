"""The e2b driver with the real SDK, against a local stand-in. The hosted service is never called."""

import pytest
from msgspec.structs import replace

from roost_server.machines.states import State
from roost_vm.drivers.e2b import instance
from roost_vm.drivers.e2b.driver import E2bDriver
from roost_vm.drivers.e2b.template import PORT
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.image.profile import Profiles
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.common.waiting import eventually
from tests.support.stand_ins.e2b import KEY, OTHER_TEAMS_KEY
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e
START_PROGRAM = "sleep 1000 >/dev/null 2>&1 & echo $! > pid"
PROGRAM_RUNS = 'cat "/proc/$(cat pid)/comm" 2>/dev/null | grep -cx sleep; true'


@pytest.fixture
async def bare(e2b_service, start_machines):
    return await start_machines(E2bDriver(KEY, Profiles()), memory_mib=512)


@pytest.fixture
async def machine(bare):
    return await bare.machine()


def only(service):
    [vm] = service.sandboxes.values()
    return vm


async def test_a_message_is_answered_in_a_confined_sandbox_through_the_servers_egress(e2b_service, start_server, model):
    server = await start_server(driver="e2b", e2b_api_key=KEY, **model_settings(model))
    ada = await server.user()
    model.script(call("bash", command="echo rented > note; env"), say("done"))
    assert await (await Chat.start(ada)).turn("hello") == "done"

    vm = only(e2b_service)
    assert (vm.root / "home/user/note").read_text() == "rented\n"
    assert not any(secret in str(model.requests[-1].body) for secret in (KEY, model.key))
    assert (vm.request["allow_internet_access"], vm.request["autoPause"]) == (False, True)
    async with server.session.get(
        e2b_service.url, headers={"E2b-Sandbox-Id": vm.id, "E2b-Sandbox-Port": str(PORT)}
    ) as r:
        assert r.status == 403
    [template] = e2b_service.templates.values()
    assert (template["fromImage"], template["cpuCount"]) == ("debian:trixie", 2)
    assert all(word in str(template["steps"]) for word in ("ripgrep", "anthropic==", "websockets=="))

    await ada.post("/api/v1/machine/reset")
    assert not e2b_service.sandboxes


async def test_sleep_keeps_programs_and_a_cold_boot_keeps_files(e2b_service, bare, machine):
    await sh(machine, START_PROGRAM)
    await bare.machines.close()
    assert only(e2b_service).paused

    machine = await (await bare.start()).machine()
    e2b_service.away = True
    with pytest.raises(UnavailableError, match="E2B could not resume"):
        await machine.wake("test")
    assert machine.state is State.ASLEEP
    e2b_service.away = False
    assert await sh(machine, PROGRAM_RUNS) == "1\n"

    await machine.sleep(cold=True)
    assert only(e2b_service).process is None
    assert await sh(machine, f"ls; {PROGRAM_RUNS}") == "pid\n0\n"
    assert (only(e2b_service).boots, bare.capacity.used_mib, machine.view().outdated) == (2, 0, False)


async def test_the_lease_is_renewed_and_a_pause_by_e2b_is_undone(e2b_service, machine, monkeypatch):
    monkeypatch.setattr(instance, "RENEW_SECONDS", 0.2)
    await sh(machine, START_PROGRAM)
    renewals = len(e2b_service.leases)
    await eventually(lambda: e2b_service.leases[renewals:][:2] == [instance.LEASE_SECONDS] * 2)
    link = machine.link
    await only(e2b_service).pause()
    await link.closed()
    assert await sh(machine, PROGRAM_RUNS) == "1\n"


@pytest.mark.parametrize("asleep", [True, False])
async def test_a_lost_sandbox_is_replaced_and_the_user_is_told(e2b_service, machine, asleep):
    await sh(machine, "touch file")
    if asleep:
        await machine.sleep()
    await e2b_service.lose(only(e2b_service))
    await eventually(lambda: machine.state in (State.ASLEEP, State.FAILED))
    assert await sh(machine, "ls") == ""
    assert "without its other files" in machine.notice


async def test_a_wrong_key_or_a_failed_build_is_one_sentence(e2b_service, machine):
    with pytest.raises(RoostError, match="ROOST_E2B_API_KEY"):
        await E2bDriver(None, Profiles()).prepare()
    with pytest.raises(RoostError, match="refused it"):
        await E2bDriver("e2b_wrong", Profiles()).start(machine.record.spec())
    e2b_service.build_error = "apt found no such package"
    with pytest.raises(RoostError, match=r"could not build roost's template \(apt found no such package\)"):
        await machine.wake("test")
    e2b_service.build_error = None
    await sh(machine, "true")


async def test_the_sandbox_that_replaces_a_lost_one_gets_the_memory_vault_back(e2b_service, start_server):
    server = await start_server(driver="e2b", e2b_api_key=KEY)
    machine = await server.parts.machines.of((await server.user()).id)

    async def vault_has(path):
        return await sh(machine, f"cat /memory/{path} 2>/dev/null; true")

    await eventually(lambda: vault_has("README.md"))
    await sh(machine, "cd /memory; mkdir -p knowledge/facts; echo Biscuit > knowledge/facts/cat.md; memory save")
    lost = only(e2b_service)
    await e2b_service.lose(lost)
    await eventually(lambda: machine.state is State.FAILED)
    assert await eventually(lambda: vault_has("knowledge/facts/cat.md")) == "Biscuit\n"
    assert only(e2b_service) is not lost


@pytest.mark.parametrize("unresponsive", [False, True])
async def test_a_sandbox_paused_with_its_memory_can_boot_cold(e2b_service, machine, unresponsive):
    await sh(machine, START_PROGRAM)
    await machine.sleep()
    if unresponsive:
        only(e2b_service).unresponsive = True
    else:
        await machine.driver.drop_snapshot(machine.record.spec())
    assert await sh(machine, f"ls; {PROGRAM_RUNS}") == "pid\n0\n"


async def test_another_teams_key_or_a_lost_record_loses_no_sandbox(e2b_service, machine):
    await sh(machine, START_PROGRAM)
    await machine.sleep()
    spec, other = machine.record.spec(), E2bDriver(OTHER_TEAMS_KEY, Profiles())
    for attempt in (other.resume, other.start):
        with pytest.raises(RoostError, match="another key"):
            await attempt(spec)
    assert await sh(machine, PROGRAM_RUNS) == "1\n"

    await machine.sleep(cold=True)
    (spec.folder / "e2b.json").unlink()
    assert await sh(machine, "ls") == "pid\n"
    assert not machine.notice
    await machine.sleep(cold=True)
    (spec.folder / "e2b.json").unlink()
    await machine.driver.erase(spec)
    assert not e2b_service.sandboxes


async def test_a_sandbox_that_went_back_to_its_last_pause_says_so(e2b_service, bare, machine):
    await sh(machine, "touch early")
    await machine.sleep()
    only(e2b_service).snapshot_files()
    await sh(machine, "touch late")
    assert not machine.notice
    await machine.sleep(cold=True)
    await only(e2b_service).crash()
    assert await sh(machine, "ls") == "early\n"
    assert "went back" in await eventually(lambda: machine.notice, seconds=10)


@pytest.mark.parametrize(("size", "reason"), [({"vcpus": 3}, "even"), ({"memory_mib": 9000}, "8192")])
async def test_a_size_that_e2b_refuses_is_not_called_passing(e2b_service, machine, size, reason):
    with pytest.raises(RoostError, match=reason) as refusal:
        await machine.driver.start(replace(machine.record.spec(), **size))
    assert "try again" not in str(refusal.value)
