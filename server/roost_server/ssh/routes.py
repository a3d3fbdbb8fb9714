"""The routes for SSH keys."""

from yarl import URL

from roost_server.http.routing import Call, route
from roost_server.ssh.connection import SshConnections
from roost_server.ssh.public_key import read_public_key
from roost_server.ssh.shapes import AddKey, KeyView, SshStatus
from roost_server.ssh.tables import SshKey


class SshRoutes:
    def __init__(self, connections: SshConnections, port: int | None, host_fingerprint: str) -> None:
        """`port` is None when the front door is off."""
        self._port = port
        self._connections = connections
        self._host_fingerprint = host_fingerprint

    @route("GET", "/api/v1/ssh")
    async def status(self, call: Call) -> SshStatus:
        """How to connect by SSH, and the user's keys."""
        keys = [_view(row) for row in await self._connections.keys.of_user(call.user.id)]
        if self._port is None:
            return SshStatus(None, None, keys)
        option = "" if self._port == 22 else f" -p {self._port}"
        return SshStatus(f"ssh{option} {call.user.name}@{URL(call.base_url).host}", self._host_fingerprint, keys)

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
