"""Where `--standby` cannot work, it says why."""

import os

import pytest

from roost_server.machines.drivers.catalog import make_drivers
from roost_server.sections import load_settings
from roost_server.standby.fitness import check_standby, open_lock, require_fit, setup_of
from roost_server.store.cipher import Cipher
from roost_vm.errors import RoostError
from tests.support.common.server import run_cli

NOWHERE = "postgresql://roost@127.0.0.1:9/roost"


def standby(folder, **flags):
    return load_settings({"ROOST_STATE_DIR": str(folder)}, **{"standby": True, "driver": "nomad"} | flags)


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({}, "needs PostgreSQL"),
        ({"database_url": NOWHERE, "driver": "qemu"}, "needs the nomad driver.*this is qemu"),
        ({"database_url": NOWHERE}, "needs the active gateway's master.key"),
    ],
)
def test_settings_that_cannot_work_are_refused_and_leave_nothing(tmp_path, flags, why):
    with pytest.raises(RoostError, match=why):
        require_fit(standby(tmp_path, **flags))
    assert not os.listdir(tmp_path)


@pytest.mark.slow
async def test_the_command_says_so(tmp_path):
    done = await run_cli("up", "--standby", env=os.environ | {"ROOST_STATE_DIR": str(tmp_path)})
    assert (done.returncode, done.stderr.split(",")[0]) == (1, "roost: --standby needs PostgreSQL")


async def test_a_standby_starts_no_machine_on_its_own_host(tmp_path):
    with pytest.raises(RoostError, match="keeps disks on one gateway's host"):
        await make_drivers(standby(tmp_path)).ready("sandbox")


@pytest.mark.slow
async def test_another_key_or_bucket_is_refused(postgres, tmp_path):
    active = standby(tmp_path, database_url=postgres, s3_bucket="one")
    with open_lock(active) as lock:
        lock.take(lock.read(), setup_of(active))
    assert [finding.level for finding in await check_standby(active)] == ["ok", "warning"]
    with pytest.raises(RoostError, match="s3_bucket is 'two' here, and 'one' on the gateway"):
        require_fit(standby(tmp_path, database_url=postgres, s3_bucket="two"))
    (tmp_path / "master.key").unlink()
    Cipher.load(tmp_path)
    with pytest.raises(RoostError, match=r"master\.key is not the active gateway's"):
        require_fit(active)


@pytest.mark.slow
async def test_machines_on_a_gateways_own_disk_are_refused(start_server, postgres):
    server = await start_server(database_url=postgres)
    await server.parts.machines.of((await server.user()).id)
    with pytest.raises(RoostError, match="There are machines on sandbox"):
        require_fit(standby(server.state_dir, database_url=postgres))
