"""A user's machine as the file, preview and SSH tests use it."""

from pathlib import Path

import pytest

from roost_server.machines.commands import Command, run
from roost_vm.link.messages.core import Channel, Exec

SITE = Path(__file__).with_name("guest_site.py")


class Box:
    def __init__(self, user, machine):
        self.user, self.machine = user, machine

    @property
    def home(self):
        """The sandbox's home as the host sees it. Only read it: its files belong to the sandbox's user."""
        return self.machine.record.folder / "files/home"

    async def sh(self, script):
        result = await run(await self.machine.wake("test"), Exec(["sh", "-ec", script]))
        assert result.status == 0, result.stderr
        return result.stdout.decode()

    async def put(self, path, data, **query):
        return await self.user.put("/api/v1/files/content", data=data, params={"path": path, **query})

    async def start_site(self, host="127.0.0.1"):
        """Run guest_site.py in the machine, where it outlives sleeps, and return its port."""
        await self.put("guest_site.py", SITE.read_bytes())
        request = Exec([host], module="guest_site", env={"PYTHONPATH": self.machine.home})
        with Command(await self.machine.wake("test"), request) as command:
            output = [each async for each in command.output()]
        assert command.status == 0, output
        return int(b"".join(data for channel, data in output if channel is Channel.STDOUT))


async def box_of(server, user):
    return Box(user, await server.parts.machines.of(user.id))


@pytest.fixture
async def box(server, ada):
    return await box_of(server, ada)
