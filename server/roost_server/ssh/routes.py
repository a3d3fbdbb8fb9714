"""The routes for SSH: keys, and the way in through the gateway."""

import re

import asyncssh
from aiohttp import web
from yarl import URL

from roost_server.http.routing import Call, route, socket_route
from roost_server.machines.machine import Machine
from roost_server.ssh.connection import NO_SSH, Admission, SshConnections
from roost_server.ssh.gateway import serve_socket
from roost_server.ssh.public_key import read_public_key
from roost_server.ssh.shapes import AddKey, KeyView, SshHost, SshStatus
from roost_server.ssh.tables import SshKey
from roost_vm.errors import RoostError


class SshRoutes:
    def __init__(self, connections: SshConnections, port: int | None, host_key: asyncssh.SSHKey) -> None:
        """`port` is None when the front door is off."""
        self._port = port
        self._connections = connections
        self._host_key = host_key

    @route("GET", "/api/v1/ssh")
    async def status(self, call: Call) -> SshStatus:
        """How to connect by SSH to the machine `?machine=`, and the user's keys."""
        keys = [_view(row) for row in await self._connections.keys.of_user(call.user.id)]
        if self._port is None:
            return SshStatus(None, None, keys)
        option = "" if self._port == 22 else f" -p {self._port}"
        row = (await self._connections.machines.of(call.user.id, call.query("machine"))).record.row
        machine = "" if row.primary else f"@{row.name if re.fullmatch(r'[A-Za-z0-9._-]+', row.name) else row.id}"
        command = f"ssh{option} {call.user.name}{machine}@{URL(call.base_url).host}"
        return SshStatus(command, self._host_key.get_fingerprint(), keys)

    @route("GET", "/api/v1/ssh/host")
    async def host(self, call: Call) -> SshHost:
        """What a Host block for the machine `?machine=` needs."""
        machine = await self._machine(call)
        key = " ".join(self._host_key.export_public_key().decode().split()[:2])
        return SshHost(call.user.name, key, machine.id if call.query("machine") else None)

    @socket_route("/api/v1/ssh/socket")
    async def socket(self, call: Call, socket: web.WebSocketResponse) -> None:
        """An SSH connection to the machine `?machine=`, in binary messages. The token logs in, so it needs no key."""
        machine = await self._machine(call)
        url = URL(call.base_url)
        ends = (call.address, 0), (url.host or "", url.port or 0)
        admission = Admission(call.user.id, call.user.name, call.device.id, machine.id, *ends)
        await serve_socket(self._connections, self._host_key, admission, socket)

    async def _machine(self, call: Call) -> Machine:
        machine = await self._connections.machines.of(call.user.id, call.query("machine"))
        if not machine.abilities.files:
            raise RoostError(NO_SSH)
        return machine

    @route("POST", "/api/v1/ssh/keys")
    async def add_key(self, call: Call, body: AddKey) -> KeyView:
        """Let a public key log in as the user."""
        row = await self._connections.keys.add(call.device, read_public_key(body.public_key), body.name)
        await self._connections.audit.record_call(call, "ssh.key.add", row.fingerprint)
        return _view(row)

    @route("DELETE", "/api/v1/ssh/keys/{key_id}")
    async def remove_key(self, call: Call, key_id: str) -> None:
        """Remove a key, and end the connections that used it."""
        row = await self._connections.keys.remove(call.user.id, key_id)
        self._connections.evict(key_id)
        await self._connections.audit.record_call(call, "ssh.key.remove", row.fingerprint)


def _view(row: SshKey) -> KeyView:
    return KeyView(row.id, row.name, row.algorithm, row.fingerprint, row.created_at, row.last_used_at)
