"""A fleet of real parts on loopback: a Nomad server, two clients, MinIO and PostgreSQL."""

import asyncio

import pytest

from roost_server.machines.disks.checkpoints import reset
from roost_server.machines.fleet.disks import FleetDisks
from roost_server.machines.states import State
from roost_vm.drivers.contract import SnapshotError
from roost_vm.errors import RoostError, UnavailableError
from tests.support.clients.machines import sh
from tests.support.common.leaks import processes_under
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import Subject
from tests.support.real.nomad import MACHINE_MIB, PATIENCE_SECONDS, SHIPPED
from tests.vm.drivers import test_contract as contract

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture
def start_gateway(nomad, minio, postgres, start_server):
    settings = nomad.settings | minio.settings | {"database_url": postgres, "memory_mib": MACHINE_MIB, "disk_gib": 2}
    return lambda **more: start_server(**settings | {"fleet_driver": "sandbox"} | more)


async def new_machine(server, name="ada"):
    user = await server.user(name)
    return user, await server.parts.machines.of(user.id)


def chunks_of(machine, minio):
    keys = minio.keys()
    return {key for key in keys if f"/disks/{machine.id}/" in key}


async def node_of(nomad, user):
    return nomad.nodes[(await user.get("/api/v1/machine/copy"))["node"]]


async def until_awake_on(node, nomad, user, machine):
    async def arrived():
        return await node_of(nomad, user) is node and machine.state is State.AWAKE

    await eventually(arrived, PATIENCE_SECONDS)


async def test_machines_spread_over_both_nodes_and_a_full_cluster_queues_with_a_reason(start_gateway, nomad):
    server = await start_gateway()
    (*first, (last_user, last)), names = [await new_machine(server, f"user{index}") for index in range(5)], []
    for user, machine in first:
        await sh(machine, "true")
        names.append((await node_of(nomad, user)).name)
    assert sorted(names[:2]) == sorted(names[2:]) == ["east", "west"]
    job = await nomad.api("GET", f"job/roost-{first[0][1].id}-1")
    (group,) = job["TaskGroups"]
    assert (job["Type"], group["RestartPolicy"]["Attempts"], group["ReschedulePolicy"]["Attempts"]) == ("batch", 0, 0)
    async with server.session.ws_connect(f"{server.url}/api/v1/link") as socket:
        await socket.send_json({"type": "auth", "token": group["Tasks"][0]["Env"]["ROOST_TOKEN"]})
        assert (await socket.receive_json())["code"] == "token_refused"

    waking = asyncio.create_task(sh(last, "echo my turn"))
    await eventually(lambda: "no node has enough free memory" in (last.reason or ""), PATIENCE_SECONDS)
    shown = await last_user.get("/api/v1/machine")
    assert (shown["state"], shown["reason"]) == ("waking", last.reason)
    await first[0][1].sleep()
    assert await waking == "my turn\n"
    assert last.reason is None

    await server.restart(fleet_queue_seconds=3)
    sleeper = await server.parts.machines.of(first[0][0].id)
    with pytest.raises(RoostError, match=r"no node within 3 s.*cluster is full"):
        await sleeper.wake("a test")
    assert sleeper.state is State.ASLEEP


async def test_a_machine_prefers_its_node_and_moves_with_its_files_when_that_is_drained(start_gateway, nomad, minio):
    server = await start_gateway()
    ada, machine = await new_machine(server)
    digest = await sh(machine, "head -c 12M /dev/urandom > big; echo one > a; ln -s /etc/passwd link; sha256sum big")
    home = await node_of(nomad, ada)
    await machine.sleep()
    assert not (await ada.get("/api/v1/machine/copy"))["unsaved"]
    await eventually(lambda: not processes_under(home.machines), PATIENCE_SECONDS)
    stored = chunks_of(machine, minio)

    await nomad.admit(nomad.other(home), eligible=False)
    _, neighbour = await new_machine(server, "bob")
    await sh(neighbour, "true")
    await nomad.admit(nomad.other(home))
    await sh(machine, "echo two >> a")
    assert await node_of(nomad, ada) is home  # although the other node is empty
    await neighbour.sleep()

    await nomad.drain(home)
    await until_awake_on(nomad.other(home), nomad, ada, machine)
    assert await sh(machine, "cat a; readlink link; sha256sum big") == f"one\ntwo\n/etc/passwd\n{digest}"
    assert "moved to another node" in machine.notice
    added = chunks_of(machine, minio) - stored
    assert 0 < len(added) <= 4 < len(stored)

    await reset(machine, server.parts.machines.host)
    assert not chunks_of(machine, minio)
    assert await sh(machine, "ls") == ""


async def test_a_killed_node_loses_nothing_that_was_saved_and_the_user_is_told_of_the_rest(start_gateway, nomad):
    server = await start_gateway()
    ada, machine = await new_machine(server)
    await sh(machine, "echo saved > a")
    await ada.post("/api/v1/machine/sleep", {})
    assert not (await ada.get("/api/v1/machine/copy"))["unsaved"]
    await sh(machine, "echo later > b")
    assert (await ada.get("/api/v1/machine/copy"))["unsaved"]
    home = await node_of(nomad, ada)

    home.kill()
    await eventually(lambda: machine.state is State.FAILED, PATIENCE_SECONDS)
    assert machine.reason == f"The node {home.name} stopped answering."
    assert await sh(machine, "ls; cat a") == "a\nsaved\n"
    assert await node_of(nomad, ada) is nomad.other(home)
    assert "older than your last work" in (await ada.get("/api/v1/machine"))["notice"]


async def test_a_node_that_comes_back_cannot_write_over_the_newer_disk(start_gateway, nomad):
    server = await start_gateway()
    ada, machine = await new_machine(server)
    await sh(machine, "echo first > a")
    await machine.sleep()
    await sh(machine, "echo stale > a")
    old = await node_of(nomad, ada)

    old.freeze()
    await eventually(lambda: machine.state is State.FAILED, PATIENCE_SECONDS)
    await nomad.until(old, "down")
    assert await sh(machine, "cat a; echo newer > a") == "first\n"
    await machine.sleep()
    current = await FleetDisks(server.parts.db).read(machine.id)

    assert processes_under(old.machines)
    old.thaw()
    await eventually(lambda: not processes_under(old.machines), PATIENCE_SECONDS)
    assert await FleetDisks(server.parts.db).read(machine.id) == current
    await nomad.until(old, "ready")
    await nomad.admit(nomad.other(old), eligible=False)
    assert await sh(machine, "cat a") == "newer\n"
    assert await node_of(nomad, ada) is old
    assert (old.machines / machine.id / "fenced/home/a").read_text() == "stale\n"


async def test_while_s3_fails_the_work_stays_on_its_node_and_the_machine_with_it(start_gateway, nomad, monkeypatch):
    async def fail(_):
        raise UnavailableError("S3 cannot be reached.")

    server = await start_gateway()
    ada, machine = await new_machine(server)
    with monkeypatch.context() as outage:
        outage.setattr(machine.driver.fleet.bucket, "lend", fail)
        await sh(machine, "echo work > a")
        await machine.sleep()
        assert "its last work is only there" in machine.notice
        assert (await ada.get("/api/v1/machine/copy"))["unsaved"]
        assert await sh(machine, "cat a") == "work\n"
    job = await nomad.api("GET", f"job/roost-{machine.id}-2")
    assert (await node_of(nomad, ada)).id in [each["RTarget"] for each in job["Constraints"]]
    await machine.sleep()
    assert not (await ada.get("/api/v1/machine/copy"))["unsaved"]


async def test_machines_run_on_while_the_gateway_restarts(start_gateway, nomad):
    server = await start_gateway()
    ada, machine = await new_machine(server)
    pid = await sh(machine, "setsid sleep 9999 </dev/null >/dev/null 2>&1 & echo $!")
    await server.restart()
    machine = await server.parts.machines.of(ada.id)
    assert await sh(machine, f"kill -0 {pid.strip()} && echo alive") == "alive\n"
    assert machine.notice is None
    await machine.sleep(cold=True)
    assert not (await ada.get("/api/v1/machine/copy"))["unsaved"]

    async def no_job_runs():
        return not await nomad.running()

    await eventually(no_job_runs, PATIENCE_SECONDS)


async def test_the_driver_contract_and_the_shipped_jobs(start_gateway, nomad):
    server = await start_gateway()
    assert "Nomad and S3 answer" in (await server.cli("doctor")).stdout
    with pytest.raises(RoostError, match="Nomad refused roost's token"):
        await start_gateway(nomad_token=None, database_url=None)
    _, own = await new_machine(server)
    machine = Subject("nomad", own.driver, own.record.spec())
    await machine.awake()
    assert await machine.sh("echo kept > file; echo $UID $PWD") == "1000 /home/user"
    await contract.test_it_has_the_abilities_that_its_driver_declares(machine)
    await contract.test_bulk_data_crosses_the_pipe_intact(machine)
    await contract.test_a_new_connection_replaces_one_that_was_cut_in_mid_stream(machine)
    await machine.sleep()
    assert await machine.driver.find(machine.spec) is None
    await machine.driver.drop_snapshot(machine.spec)
    with pytest.raises(SnapshotError):
        await machine.driver.resume(machine.spec)
    assert await (await machine.awake()).sh("cat file") == "kept"
    await machine.stop()

    alone = 'node = "east"'
    for name, variables in (("gateway", alone), ("gateway", f'{alone}\nstandbys = ["west"]'), ("prune", "")):
        text = (SHIPPED / f"{name}.nomad.hcl").read_text()
        job = await nomad.api("POST", "jobs/parse", {"JobHCL": text, "Variables": variables, "Canonicalize": True})
        assert not (await nomad.api("POST", "validate/job", {"Job": job}))["ValidationErrors"]
    await nomad.api("POST", "jobs", {"Job": job})
    await nomad.api("POST", "job/roost-prune/periodic/force")

    async def pruned_on_both():
        found = [each for each in await nomad.api("GET", "allocations") if each["JobID"].startswith("roost-prune")]
        return [each["ClientStatus"] for each in found] == ["complete"] * 2

    await eventually(pruned_on_both, PATIENCE_SECONDS)


async def test_a_vm_keeps_its_programs_on_its_node_and_its_disk_moves_to_the_other(start_gateway, nomad, minio):
    server = await start_gateway(fleet_driver="qemu", vcpus=1, boot_seconds=1800, wake_seconds=120)
    ada, machine = await new_machine(server)
    pid = await sh(machine, "echo one | sudo tee /etc/mine >a; setsid sleep 9999 </dev/null >/dev/null 2>&1 & echo $!")
    home = await node_of(nomad, ada)
    await machine.sleep()
    stored = chunks_of(machine, minio)
    await sh(machine, f"kill -0 {pid.strip()} && echo two >> a")
    assert machine.notice is None

    await nomad.drain(home)
    await until_awake_on(nomad.other(home), nomad, ada, machine)
    assert await sh(machine, "cat a /etc/mine") == "one\ntwo\none\n"
    assert 0 < len(chunks_of(machine, minio) - stored) < len(stored) / 4
