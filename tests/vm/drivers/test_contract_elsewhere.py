"""The driver contract on machines that run elsewhere, as far as each can do what it asks."""

import os

import pytest

from roost_server.machines.dial_in.tokens import issue_token
from roost_vm.drivers.contract import MachineSpec, SnapshotError
from roost_vm.drivers.e2b.driver import E2bDriver
from roost_vm.guest.dial import serve_this_computer
from roost_vm.image.profile import Profiles
from roost_vm.tasks import Tasks
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import Subject
from tests.support.stand_ins.e2b import KEY
from tests.vm.drivers import test_contract as contract

pytestmark = pytest.mark.e2e


async def test_dial_out(server, ada, tmp_path):
    """The call is for the user's primary machine, which the server leaves to whoever started it: here, the test."""
    machines, news = server.parts.machines, []
    own = await machines.of(ada.id)
    machine = Subject("dial-out", machines.drivers.get("dial-out"), own.record.spec())
    async with Tasks() as tasks:
        tasks.spawn(serve_this_computer(server.url, await issue_token(own), tmp_path, dict(os.environ), news.append))
        await eventually(lambda: machines.switchboard.line(own.id).connected)
        await contract.test_bulk_data_crosses_the_pipe_intact(machine)
        await contract.test_a_new_connection_replaces_one_that_was_cut_in_mid_stream(machine)
        await machine.stop()
    assert news[0] == f"Connected to {server.url} as main."


async def test_e2b(e2b_service, tmp_path):
    machine = Subject("e2b", E2bDriver(KEY, Profiles()), MachineSpec("m1", tmp_path / "m1", 2, 512, 2))
    await contract.test_bulk_data_crosses_the_pipe_intact(machine)
    await contract.test_a_new_connection_replaces_one_that_was_cut_in_mid_stream(machine)
    await contract.test_a_connection_to_any_port_of_a_name_reaches_the_host_after_a_sleep_too(machine)
    await contract.test_sleep_keeps_processes_and_files_and_a_wake_sets_the_clock(machine)

    boot_id = machine.boot_id
    await machine.hang_up()
    machine.driver = E2bDriver(KEY, Profiles())  # a later server's
    machine.instance = await machine.driver.find(machine.spec)
    assert (await machine.awake()).boot_id == boot_id

    await machine.sleep()
    await machine.driver.drop_snapshot(machine.spec)
    with pytest.raises(SnapshotError):
        await machine.driver.resume(machine.spec)
    assert (await machine.awake()).boot_id != boot_id
    assert await machine.sh("cat file") == "kept"
    await machine.stop()
