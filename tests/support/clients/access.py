"""A user's machine, and a tab on one of its previews, as the file, preview and SSH tests use them."""

import html
import re
from pathlib import Path

import pytest
from yarl import URL

from roost_server.machines.commands.running import Command, run
from roost_vm.link.messages.core import Channel, Exec

SITE = Path(__file__).with_name("guest_site.py")
BOTH_WAYS = pytest.mark.parametrize(
    "server_settings", [{"preview_ports": "any"}, {"preview_domain": "*.preview.localhost"}], ids=["port", "domain"]
)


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


class Tab:
    """Does what a browser does with a preview's link. Every name leads to loopback."""

    def __init__(self, user, link):
        self.session, self.origin, self.entrance, self.cookie = user.session, URL(link["origin"]), link["url"], ""

    @classmethod
    async def open(cls, user, port, path="/"):
        return await cls(user, await user.post("/api/v1/previews", {"port": port, "path": path})).enter()

    async def enter(self, headers=None):
        async with self.request("GET", URL(self.entrance).path, headers) as response:
            assert response.status == 200
            self.set_cookie = response.headers["Set-Cookie"]
            self.cookie = self.set_cookie.partition(";")[0]
            self.lands_at = html.unescape(re.search('url=([^"]*)', await response.text())[1])
        return self

    def _aim(self, path, headers):
        url = URL(f"http://127.0.0.1:{self.origin.port}{path}", encoded=True)
        return {"url": url, "headers": {"Host": self.origin.raw_authority, "Cookie": self.cookie} | (headers or {})}

    def request(self, method, path, headers=None, **options):
        return self.session.request(method, **self._aim(path, headers), allow_redirects=False, **options)

    def socket(self, headers=None):
        return self.session.ws_connect(**self._aim("/socket", headers), protocols=["other", "echo"], max_msg_size=0)

    async def status(self, path="/", **headers):
        async with self.request("GET", path, headers) as response:
            return response.status

    async def json(self, method, path, headers=None, **options):
        async with self.request(method, path, headers, **options) as response:
            return await response.json()


async def box_of(server, user):
    return Box(user, await server.parts.machines.of(user.id))


@pytest.fixture
async def box(server, ada):
    return await box_of(server, ada)
