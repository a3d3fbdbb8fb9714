"""Ways to use the egress proxy: from programs in a real machine, or from the test's own clients."""

import asyncio
import contextlib
import json
import shlex
import ssl
from types import SimpleNamespace

import pytest

from roost_server.machines.commands.running import run
from roost_vm.link import splice
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.egress import Connect
from roost_vm.tasks import Tasks
from tests.support.common.links import linked

MESSAGE = {"model": "m", "max_tokens": 16, "messages": [{"role": "user", "content": "hi"}]}
MESSAGES_URL = "https://api.anthropic.com/v1/messages"


class Inside:
    """A user's machine, as their programs see it."""

    def __init__(self, server, user):
        self.server, self.user = server, user

    async def machine(self):
        return await self.server.parts.machines.of(self.user.id)

    async def run(self, script, stdin=b""):
        link = await (await self.machine()).wake("test")
        result = await run(link, Exec(["/bin/bash", "-c", script]), stdin=stdin)
        return SimpleNamespace(status=result.status, out=result.stdout.decode(), err=result.stderr.decode())

    async def sh(self, script, stdin=b""):
        """The output of a script that must succeed."""
        result = await self.run(f"set -eo pipefail\n{script}", stdin)
        assert result.status == 0, result.out + result.err
        return result.out

    async def curl(self, url, *options, stdin=b""):
        """The status and the body. Options are shell words, so they may name variables."""
        output = await self.sh(f"curl -sS -w '\\n%{{http_code}}' {' '.join(options)} {shlex.quote(url)}", stdin)
        body, _, status = output.rpartition("\n")
        return int(status), body

    async def ask_model(self, *options, key="$ANTHROPIC_API_KEY", **fields):
        """The status and the body of one Messages request."""
        headers = f'-H "x-api-key: {key}" -H content-type:application/json'
        body = json.dumps(MESSAGE | fields).encode()
        return await self.curl(MESSAGES_URL, headers, "--data-binary @-", *options, stdin=body)


class Door:
    """A loopback port that stands for a machine's port 443, so a test can be the program."""

    def __init__(self, port, token, certificates):
        self.port, self.token, self.certificates = port, token, certificates

    def tls(self, *protocols):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(cadata=self.certificates)
        context.set_alpn_protocols(protocols or ["http/1.1"])
        return context

    async def connect(self, host, *protocols):
        return await asyncio.open_connection("127.0.0.1", self.port, ssl=self.tls(*protocols), server_hostname=host)

    async def send(self, host, request):
        """Everything that comes back for raw bytes, until the connection closes."""
        reader, writer = await self.connect(host)
        with contextlib.closing(writer):
            writer.write(request)
            return await reader.read()


@pytest.fixture
def inside(server, ada):
    return Inside(server, ada)


@pytest.fixture
async def door(server, inside):
    token, certificates = (await inside.sh('echo "$ANTHROPIC_API_KEY"; cat "$NODE_EXTRA_CA_CERTS"')).split("\n", 1)
    services = server.parts.machines.host.services.for_peer(await inside.machine())
    async with linked(host_services=services) as (_, link), Tasks() as tasks:

        async def carry(reader, writer):
            with link.open(Connect()) as stream:
                await splice(stream, reader, writer)

        listener = await asyncio.start_server(lambda *ends: tasks.spawn(carry(*ends)), "127.0.0.1", 0, backlog=512)
        with contextlib.closing(listener):
            yield Door(listener.sockets[0].getsockname()[1], token, certificates)
