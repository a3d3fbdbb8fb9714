"""The life of a container on real servers, one that is not root and one that is, with nothing unpacked beforehand."""

import json

import pytest

from roost_server.machines import storage
from tests.support.clients.api import Api
from tests.support.common.server import ROOST, run_cli
from tests.support.hosts.containers import as_nobody
from tests.support.hosts.vms import VM

pytestmark = [*VM, pytest.mark.e2e, pytest.mark.slow]

CHANGE = """
sudo rm -r /etc/vim /usr/bin/jq
sudo install -d -o daemon -g mail -m 2700 /etc/vim
sudo install -m 4755 /usr/bin/id /usr/bin/roots-id
"""
DESCRIBE = "cat note; sudo ls /etc/vim; command -v jq; stat -c '%U %G %a' /etc/vim; roots-id -u; stat -c %U note"
CHANGED = "kept\ndaemon mail 2700\n0\nuser\n"


async def roost(server, user, *arguments):
    done = await server.cli(*arguments, user=user)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
async def home(tmp_path):
    yield tmp_path
    await storage.remove(tmp_path)


async def test_an_upgraded_machine_goes_by_backup_from_an_ordinary_users_server_to_roots_and_back(
    home, start_server_process
):
    nobodys = [*await as_nobody(home), *ROOST]
    server = await start_server_process(command=nobodys, state_dir=home / "first")
    ada = await server.user("ada")
    findings = json.loads(await roost(server, None, "doctor", "--json"))
    assert {
        "level": "ok",
        "text": "Users can upgrade to a container, for sudo and apt: `roost machine upgrade`.",
    } in findings
    await roost(server, ada, "exec", "--", "sh", "-c", "echo kept > note")
    await roost(server, ada, "machine", "upgrade", "--yes")
    await roost(server, ada, "exec", "--", "sh", "-ec", CHANGE)
    await roost(server, ada, "checkpoint", "take", "changed")

    for name, command in (("second", ROOST), ("third", nobodys)):
        await roost(server, None, "backup", backup := home / f"{name}.backup")
        backup.chmod(0o644)
        await roost(server, None, "off", "--yes")
        await server.stop()
        await storage.remove(server.state_dir)
        environment = server.environment() | {"ROOST_STATE_DIR": str(home / name)}
        restored = await run_cli("restore", backup, env=environment, command=command)
        assert restored.returncode == 0, restored.stderr
        server = await start_server_process(command=command, state_dir=home / name)
        ada = Api(server.session, server.url, ada.token)
        assert await roost(server, ada, "exec", "--", "sh", "-c", DESCRIBE) == CHANGED

    await roost(server, ada, "reset", "--yes")
    await roost(server, ada, "exec", "--", "jq", "--version")
    await roost(server, ada, "checkpoint", "rollback", "changed", "--yes")
    assert await roost(server, ada, "exec", "--", "sh", "-c", DESCRIBE) == CHANGED
    await roost(server, None, "user", "remove", "ada", "--yes")
    assert list((server.state_dir / "machines").iterdir()) == []
    assert "Traceback" not in server.output
