"""One SSH connection: logging in, and the channels that it may then open."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import asyncssh

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.throttle import Throttle
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.previews.ports import connect
from roost_server.ssh import sessions
from roost_server.ssh.channel import Endpoint
from roost_server.ssh.keys import SshKeys
from roost_server.ssh.tables import SshKey
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import LimitError, RoostError
from roost_vm.tasks import Tasks

MAX_STRANGERS = 256  # Connections that have not logged in yet.
MAX_STRANGERS_PER_ADDRESS = 32
MAX_KEY_OFFERS = 20
MAX_CONNECTIONS_PER_USER = 32
MAX_CHANNELS_PER_USER = 256
STALL_SECONDS = 120
OWN_HOSTS = ("localhost", "127.0.0.1", "::1")


@dataclass
class SshConnections:
    """What all connections share."""

    accounts: Accounts
    audit: AuditLog
    tasks: Tasks
    machines: Machines
    terminals: Terminals
    keys: SshKeys
    throttle: Throttle = field(default_factory=Throttle)
    open: set["SshConnection"] = field(default_factory=set)

    def evict(self, key_id: str) -> None:
        for each in list(self.open):
            if each.key and each.key.id == key_id:
                each.end("The key was removed.")


class SshConnection(asyncssh.SSHServer):
    """The name that a client logs in with is USER, or USER+TERMINAL."""

    def __init__(self, connections: SshConnections) -> None:
        self.address = ""
        self.key: SshKey | None = None  # The last one offered that the user has. Only logging in proves it.
        self.user_id: str | None = None
        self.channels: set[Endpoint] = set()
        self._connections = connections
        self._name: str | None = None
        self._offers = 0
        self._tasks = Tasks()
        self._over = asyncio.Event()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._stall: asyncio.TimerHandle | None = None

    def end(self, reason: str) -> None:
        for endpoint in self.channels:  # OpenSSH leaves with its last channel, before it reads the reason below.
            endpoint.complain(reason)
        self._connection.disconnect(asyncssh.DISC_BY_APPLICATION, reason)

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        # asyncssh ignores a full socket, so a client that grants a huge window and reads nothing would fill memory.
        conn.pause_writing = self._socket_full  # type: ignore[method-assign]
        conn.resume_writing = self._socket_drained  # type: ignore[method-assign]
        self.address = (conn.get_extra_info("peername") or ("",))[0]
        strangers = [each.address for each in self._connections.open if each.user_id is None]
        self._connections.open.add(self)
        if len(strangers) >= MAX_STRANGERS or strangers.count(self.address) >= MAX_STRANGERS_PER_ADDRESS:
            asyncio.get_running_loop().call_soon(conn.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.open.discard(self)
        self._socket_drained()
        self._over.set()
        if self._offers and self.user_id is None:
            with contextlib.suppress(LimitError):
                self._connections.throttle.attempt(self.address)

    def _socket_full(self) -> None:
        self._flowing.clear()
        self._stall = asyncio.get_running_loop().call_later(STALL_SECONDS, self._connection.abort)

    def _socket_drained(self) -> None:
        self._flowing.set()
        if self._stall:
            self._stall.cancel()

    def begin_auth(self, username: str) -> bool:
        if self._name not in (None, username):
            self.end("The name cannot change while logging in.")
            return True
        self._name = username
        try:
            self._connections.throttle.attempt(self.address)
            self._connections.throttle.succeeded(
                self.address
            )  # Only a look: a failure counts once its connection ends.
        except LimitError as error:
            self.end(str(error))
        return True

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        self._offers += 1
        if self._offers > MAX_KEY_OFFERS:
            self.end(f"The limit of {MAX_KEY_OFFERS} keys for one login is reached. Name yours with `ssh -i`.")
        found = await self._connections.keys.find(username.partition("+")[0].lower(), key)
        if found is None or username != self._name or self.user_id:
            return False
        self.key = found
        return True

    def auth_completed(self) -> None:
        assert self.key
        self.user_id = self.key.user_id
        if len(self._same_user()) > MAX_CONNECTIONS_PER_USER:
            self.end(f"The limit of {MAX_CONNECTIONS_PER_USER} SSH connections for one user is reached.")
        else:
            self._connections.tasks.spawn(self._attend(self.key))

    async def _attend(self, key: SshKey) -> None:
        """Own the connection's tasks for as long as it lasts."""
        with (
            self._connections.accounts.watch(lambda: self.end("This account is suspended."), key.user_id),
            self._connections.accounts.watch(lambda: self.end("The device that added this key was revoked."), key.id),
        ):
            async with self._tasks:
                self._tasks.spawn(self._welcome(key))
                await self._over.wait()

    async def _welcome(self, key: SshKey) -> None:
        if not await self._connections.keys.note_use(key.id):
            self.end("The key was removed, or the account suspended.")
            return
        await self._connections.audit.record(self._name or "", "ssh.login", key.fingerprint, self.address)
        with contextlib.suppress(RoostError):  # Each channel tries too, and can say why it failed.
            await (await self._machine()).wake("SSH")

    def _same_user(self) -> list["SshConnection"]:
        return [each for each in self._connections.open if each.user_id == self.user_id]

    async def _machine(self) -> Machine:
        assert self.user_id
        return await self._connections.machines.of(self.user_id)

    def session_requested(self) -> Endpoint:
        async def serve(endpoint: Endpoint) -> None:
            terminal = (self._name or "").partition("+")[2] or "main"
            if await endpoint.ready():
                await sessions.serve_session(endpoint, await self._machine(), self._connections.terminals, terminal)

        return self._channel(serve)

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> Any:
        if dest_host.lower() not in OWN_HOSTS or not 0 < dest_port <= 65535:
            raise asyncssh.ChannelOpenError(
                asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED,
                "Only the machine's own ports can be forwarded: use localhost",
            )
        opened: asyncio.Future[Endpoint] = asyncio.get_running_loop().create_future()

        async def serve(endpoint: Endpoint) -> None:
            try:
                machine = await self._machine()
                with await connect(await machine.wake("SSH"), dest_port) as stream:
                    opened.set_result(endpoint)
                    if await endpoint.ready():
                        await sessions.serve_forward(endpoint, machine, stream)
            except RoostError as error:
                opened.set_exception(asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, str(error)))
            finally:
                opened.cancel()

        self._channel(serve)
        return opened

    def _channel(self, serve: Callable[[Endpoint], Coroutine[Any, Any, None]]) -> Endpoint:
        if self._over.is_set() or sum(len(each.channels) for each in self._same_user()) >= MAX_CHANNELS_PER_USER:
            raise asyncssh.ChannelOpenError(
                asyncssh.OPEN_RESOURCE_SHORTAGE, f"The limit of {MAX_CHANNELS_PER_USER} SSH channels is reached"
            )
        endpoint = Endpoint(self._flowing)
        self.channels.add(endpoint)
        self._tasks.spawn(serve(endpoint)).add_done_callback(lambda _: self.channels.discard(endpoint))
        return endpoint
