"""The spare disk, from a server's start to the machines that take it."""

import pytest

from roost_server.machines import spare_keeper
from roost_server.machines.drivers.vms import spare_disk
from roost_vm.drivers.process import Process
from tests.support.clients.chat import model_settings
from tests.support.clients.machines import create, sh
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import PATIENCE_SECONDS, VM, check_disk

OWN = "echo $ANTHROPIC_API_KEY; cat /proc/sys/kernel/random/boot_id; head -c 16 /dev/urandom | base64"


@pytest.mark.slow
@pytest.mark.parametrize("driver", [pytest.param("qemu", marks=VM)])
async def test_a_fresh_server_makes_one_and_each_serves_one_machine(start_server, driver, model, monkeypatch):
    monkeypatch.setattr(spare_keeper, "LOOK_SECONDS", 3600)
    server = await start_server(driver=driver, memory_mib=1024, **model_settings(model))
    spare, ada = spare_disk(server.parts.settings), await server.user()
    [disk] = await eventually(spare.disks, 2 * PATIENCE_SECONDS)
    assert await check_disk(disk) == ""
    inode = disk.stat().st_ino

    machine = await server.parts.machines.of(ada.id)
    first = (await sh(machine, OWN)).split()
    assert (machine.driver.disk_path(machine.record.spec()).stat().st_ino, spare.disks()) == (inode, [])
    await sh(machine, "env -i openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs /run/roost/ca.pem")
    assert await sh(machine, "echo $SSL_CERT_FILE") == "/etc/ssl/certs/ca-certificates.crt\n"
    assert int(await sh(machine, "df --output=size --block-size=1G / | tail -1")) > 30
    await sh(machine, "touch ~/private; echo Mine. > /memory/README.md; memory save")
    await machine.sleep(cold=True)

    # One that was made for other authorities goes.
    (outdated := disk.with_stem(f"{disk.stem}0")).touch()
    await server.parts.spares.look()
    assert (spare.disks(), outdated.exists()) == ([disk], False)
    other = await create(server, ada, "other")
    assert await sh(other, "ls ~; cat /memory/README.md") == "Mine.\n"
    assert len({*first, *(await sh(other, OWN)).split()}) == 6
    assert list(spare.folder.iterdir()) == []
    await other.sleep(cold=True)


@pytest.mark.e2e
async def test_a_server_with_no_use_for_one_clears_away_what_an_earlier_one_left(server):
    spare = spare_disk(server.parts.settings)
    await server.stop()
    spare.workshop.path.mkdir(parents=True)
    (spare.folder / "old.img").touch()
    guest = Process.spawn(["sleep", "600"], spare.workshop.record)
    try:
        await server.start()
        await eventually(lambda: not spare.workshop.path.exists())
        assert not guest.running
    finally:
        await guest.stop()
    await server.parts.spares.look()
    assert list(spare.folder.iterdir()) == []
