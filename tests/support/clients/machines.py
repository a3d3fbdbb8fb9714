"""Using a machine from a test, and the machines package without the rest of the server."""

import contextlib
from pathlib import Path
from unittest.mock import create_autospec

import pytest

from roost_server.accounts.accounts import Accounts
from roost_server.machines.commands.running import run
from roost_server.machines.drivers.offered import Drivers
from roost_server.machines.host import Host, MachineFlows
from roost_server.machines.limits.capacity import Capacity
from roost_server.machines.machines import Machines
from roost_server.machines.settings import MachineSettings
from roost_server.store.cipher import Cipher
from roost_server.store.database import open_database
from roost_server.store.reserve import Reserve
from roost_vm.link import PeerServices
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.terminals import CreateTerminal, ReadScreen, ScreenText, TypeText
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.waiting import eventually


async def sh(machine, script, stdin=b""):
    """Wake the machine, run a script that must succeed, and return its output."""
    result = await run(await machine.wake("a test"), Exec(["sh", "-c", script]), stdin)
    assert result.status == 0, result
    return result.stdout.decode()


async def create(server, user, name, **options):
    made = await user.post("/api/v1/hosted-machines", {"name": name, **options})
    return await server.parts.machines.of(user.id, made["id"])


async def fork(server, user, name, source="", **options):
    made = await user.post(f"/api/v1/machine/fork?machine={source}", {"name": name, **options})
    return await server.parts.machines.of(user.id, made["id"])


async def open_terminal(machine, name="main"):
    await (await machine.wake("a test")).call(CreateTerminal(name))


async def type_text(machine, text, name="main"):
    await (await machine.wake("a test")).call(TypeText(name, text))


async def wait_for_screen(machine, text, name="main"):
    async def shown():
        screen = await (await machine.wake("a test")).call(ReadScreen(name), ScreenText)
        return text in screen.text and screen.text

    return await eventually(shown)


class Bare:
    """`Machines` on a real database, with the given drivers. The first is the default."""

    def __init__(self, state_dir, drivers, **settings):
        self.state_dir = Path(state_dir)
        self.state_dir.mkdir(parents=True, exist_ok=True)
        self.db = open_database(self.state_dir)
        self.accounts = Accounts(self.db, Cipher.load(self.state_dir))
        self.flows = create_autospec(MachineFlows, instance=True)
        self.flows.machine_has_booted.return_value = False
        self.drivers, self.settings = drivers, MachineSettings(**settings)

    async def start(self):
        drivers = Drivers(self.drivers[0].name)
        for driver in self.drivers:
            drivers.add(driver.name, lambda driver=driver: driver)
        self.capacity = Capacity(self.settings.memory_budget_mib or 1 << 20)
        self.machines = Machines(
            self.db,
            Host(self.settings, drivers, self.capacity, PeerServices(), Reserve(self.state_dir), lambda: self.flows),
            self.state_dir / "machines",
        )
        await self.machines.start()
        return self

    async def machine(self, name="ada"):
        user = next((user for user in await self.accounts.users() if user.name == name), None)
        return await self.machines.of((user or await self.accounts.add_user(name)).id)

    async def close(self):
        await self.machines.close()
        self.db.close()
        assert_no_leaks(self.state_dir)


@pytest.fixture
async def start_machines(tmp_path):
    """`await start_machines(driver, ..., idle_seconds=1)` gives a started `Bare`."""
    async with contextlib.AsyncExitStack() as running:

        async def start(*drivers, state_dir=tmp_path / "state", **settings):
            bare = await Bare(state_dir, drivers, **settings).start()
            running.push_async_callback(bare.close)
            return bare

        yield start
