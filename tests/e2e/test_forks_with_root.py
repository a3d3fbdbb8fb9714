"""A fork of a whole Debian has its source's files, and neither its machine id nor its host keys."""

import re

import pytest

from tests.support.clients.machines import sh
from tests.support.hosts.vms import VM

pytestmark = [*VM, pytest.mark.slow]
FURNISH = """
echo 0123456789abcdef0123456789abcdef | sudo tee /etc/machine-id /opt/installed
sudo ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
git init -q app; seq 9 > app/f
"""
IDENTITY = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub"
STARTED = "until systemctl is-system-running 2>&1 | grep -qx 'running\\|degraded'; do sleep 1; done"
IDS_IN_USE = """
cat /etc/machine-id
busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.DBus.Peer GetMachineId
sudo journalctl --sync; sudo journalctl --merge --lines 1 --output export | grep -a ^_MACHINE_ID
"""


@pytest.mark.parametrize("driver", ["container", "qemu"])
async def test_a_fork_is_itself_and_its_work_is_merged(container_state, start_server, driver):
    server = await start_server(state_dir=container_state, driver=driver)
    ada = await server.user()
    main = await server.parts.machines.of(ada.id)
    await sh(main, f"set -e{FURNISH}")
    theirs = await sh(main, IDENTITY)

    copy = await server.parts.machines.of(ada.id, (await ada.post("/api/v1/forks", {}))["machine_id"])
    own = await sh(copy, IDENTITY)
    assert len(own.splitlines()) == 2
    assert set(own.splitlines()).isdisjoint(theirs.splitlines())
    assert (await sh(copy, "cat /opt/installed"), copy.notice) == (theirs[:33], None)
    await sh(copy, "sed -i s/1/one/ app/f")
    await copy.restart()
    assert await sh(copy, IDENTITY) == own
    assert await sh(main, f"sed -i s/9/nine/ app/f; {IDENTITY}") == theirs

    work = await ada.get(f"/api/v1/forks/{copy.id}")
    assert (work["changes"], work["left_out"]) == ([{"path": "app/f", "kind": "changed"}], [])
    assert (await ada.post(f"/api/v1/forks/{copy.id}/merge", {}))["merged"]
    assert await sh(main, "grep [a-z] app/f") == "one\nnine\n"
    assert not copy.record.folder.exists()


async def test_what_an_operators_default_profile_brings_is_replaced_too(container_state, start_server):
    server = await start_server(state_dir=container_state, driver="container")
    machine = await server.parts.machines.of((await server.user()).id)
    await sh(machine, f"set -e{FURNISH}")
    brought = await sh(machine, IDENTITY)
    (server.state_dir / "profiles/default").mkdir(parents=True)
    await machine.restart()
    assert set((await sh(machine, IDENTITY)).splitlines()).isdisjoint(brought.splitlines())


async def test_systemd_in_a_fork_has_the_forks_machine_id(start_server):
    server = await start_server(driver="qemu")
    (profile := server.state_dir / "profiles/units").mkdir(parents=True)
    (profile / "profile.toml").write_text("systemd = true")
    ada = await server.user(admin=True)
    await ada.patch(f"/api/v1/admin/machines/{ada.id}", {"profile": "units"})

    async def machine_id(machine):
        """As the file, systemd and the journal have it."""
        assert await sh(machine, f"{STARTED}; systemctl --failed --plain --no-legend; pgrep -c '^systemd$'") == "1\n"
        found = re.findall(r"\b[0-9a-f]{32}\b", await sh(machine, IDS_IN_USE))
        assert found == found[:1] * 3
        return found[0]

    theirs = await machine_id(await server.parts.machines.of(ada.id))
    made = await ada.post("/api/v1/machine/fork", {"name": "copy"})
    own = await machine_id(copy := await server.parts.machines.of(ada.id, made["id"]))
    assert (own != theirs, copy.notice) == (True, None)
    await copy.restart()
    assert await machine_id(copy) == own
