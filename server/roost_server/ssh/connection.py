"""One SSH connection: logging in, and the channels that it may then open."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import asyncssh

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.throttle import Throttle
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.ssh import forwarding, sessions
from roost_server.ssh.channel import Endpoint
from roost_server.ssh.keys import SshKeys
from roost_server.ssh.listener import WINDOW_BYTES
from roost_server.ssh.reverse import ReverseListener
from roost_server.ssh.tables import SshKey
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import LimitError, RoostError
from roost_vm.link import Stream
from roost_vm.link.messages.sockets import Address, agent_socket, terminal_agent_socket
from roost_vm.tasks import Tasks

MAX_STRANGERS = 256  # Connections that have not logged in yet.
MAX_STRANGERS_PER_ADDRESS = 32
MAX_KEY_OFFERS = 20
NO_SSH = "This machine offers one terminal and no SSH. Join it with `roost connect` for that."
MAX_CONNECTIONS_PER_USER = 32
MAX_CHANNELS_PER_USER = 256
MAX_LISTENERS_PER_USER = 64
MAX_PORT = 65535
STALL_SECONDS = 120

CallClient = Callable[[Endpoint, Address, Address], Awaitable[object]]
"""Opens a channel to the client, given the listener's address and the peer's."""


class Admission(NamedTuple):
    """Whom the gateway has let in, by a device's token."""

    user_id: str
    user_name: str
    device_id: str
    machine_id: str
    peername: tuple[str, int]
    sockname: tuple[str, int]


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
    """The name that a client logs in with is USER[@MACHINE][+TERMINAL]. After an `Admission`, only TERMINAL counts."""

    def __init__(self, connections: SshConnections, admission: Admission | None = None) -> None:
        self.address = ""
        self.key: SshKey | None = None  # The last one offered that the user has. Only logging in proves it.
        self.user_id = admission.user_id if admission else None
        self.channels: set[Endpoint] = set()
        self.listeners: set[ReverseListener] = set()
        self._connections = connections
        self._admission = admission
        self._machine_id = admission.machine_id if admission else None
        self._id = os.urandom(8).hex()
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
        if self._admission:
            conn.set_extra_info(peername=self._admission.peername, sockname=self._admission.sockname)
        self.address = (conn.get_extra_info("peername") or ("",))[0]
        strangers = [each.address for each in self._connections.open if each.user_id is None]
        self._connections.open.add(self)
        crowded = len(strangers) >= MAX_STRANGERS or strangers.count(self.address) >= MAX_STRANGERS_PER_ADDRESS
        if crowded and not self._admission:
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
        if self._admission:
            return False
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
        found = await self._connections.keys.find(username.partition("+")[0].partition("@")[0].lower(), key)
        if found is None or username != self._name or self.user_id:
            return False
        self.key = found
        return True

    def auth_completed(self) -> None:
        if self.key:
            self.user_id = self.key.user_id
        if len(self._same_user()) > MAX_CONNECTIONS_PER_USER:
            self.end(f"The limit of {MAX_CONNECTIONS_PER_USER} SSH connections for one user is reached.")
        else:
            self._connections.tasks.spawn(self._attend())

    async def _attend(self) -> None:
        """Own the connection's tasks for as long as it lasts."""
        async with contextlib.AsyncExitStack() as held:
            if key := self.key:  # The gateway watches over a device's own socket.
                watch = self._connections.accounts.watch
                held.enter_context(watch(lambda: self.end("This account is suspended."), key.user_id))
                held.enter_context(watch(lambda: self.end("The device that added this key was revoked."), key.id))
            await held.enter_async_context(self._tasks)
            self._tasks.spawn(self._welcome())
            await self._over.wait()

    async def _welcome(self) -> None:
        if self.key and not await self._connections.keys.note_use(self.key.id):
            self.end("The key was removed, or the account suspended.")
            return
        if admission := self._admission:
            who, proof = admission.user_name, f"device {admission.device_id}"
        else:
            who, proof = self._name or "", self.key.fingerprint if self.key else ""
        await self._connections.audit.record(who, "ssh.login", proof, self.address)
        with contextlib.suppress(RoostError):  # Each channel tries too, and can say why it failed.
            await (await self._machine()).wake("SSH")

    def _same_user(self) -> list["SshConnection"]:
        return [each for each in self._connections.open if each.user_id == self.user_id]

    async def _machine(self) -> Machine:
        assert self.user_id
        named = (self._name or "").partition("+")[0].partition("@")[2]
        machine = await self._connections.machines.of(self.user_id, self._machine_id or named)
        if not machine.abilities.files:
            raise RoostError(NO_SSH)
        self._machine_id = machine.id  # Its name may pass to another machine.
        return machine

    def session_requested(self) -> Endpoint:
        async def serve(endpoint: Endpoint) -> None:
            terminal = (self._name or "").partition("+")[2] or "main"
            if await endpoint.ready():
                terminals, agent = self._connections.terminals, partial(self._agent, endpoint)
                await sessions.serve_session(endpoint, self._machine, terminals, terminal, agent)

        return self._channel(serve)

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> Any:
        if not 0 < dest_port <= MAX_PORT:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, f"A port is from 1 to {MAX_PORT}")
        return self._forward(Address(dest_host.lower(), dest_port))

    def unix_connection_requested(self, dest_path: str) -> Any:
        return self._forward(Address(path=dest_path))

    def _forward(self, address: Address) -> asyncio.Future[Endpoint]:
        opened: asyncio.Future[Endpoint] = asyncio.get_running_loop().create_future()

        async def serve(endpoint: Endpoint) -> None:
            try:
                machine = await self._machine()
                with await forwarding.connect(machine, address) as stream:
                    opened.set_result(endpoint)
                    if await endpoint.ready():
                        await forwarding.carry(machine, stream, endpoint)
            except RoostError as error:
                opened.set_exception(asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, str(error)))
            finally:
                opened.cancel()

        self._channel(serve)
        return opened

    def server_requested(self, listen_host: str, listen_port: int) -> Any:
        return self._reverse(Address(listen_host, listen_port))

    def unix_server_requested(self, listen_path: str) -> Any:
        return self._reverse(Address(path=listen_path))

    async def _reverse(self, address: Address) -> ReverseListener | None:
        """Never True, at which asyncssh would listen on the host."""

        def call_client(endpoint: Endpoint, own: Address, peer: Address) -> Awaitable[object]:
            if own.path is not None:
                return self._connection.create_unix_connection(lambda: endpoint, own.path, window=WINDOW_BYTES)
            ends = (own.host, own.port, peer.host, peer.port)
            return self._connection.create_connection(lambda: endpoint, *ends, window=WINDOW_BYTES)

        try:
            with contextlib.ExitStack() as failing:
                listener = failing.enter_context(
                    contextlib.closing(self._listener(await self._machine(), address, call_client))
                )
                await listener.listen(await listener.machine.wake("SSH"))
                failing.pop_all()
        except RoostError as error:
            self._connection.send_debug(f"roost: {error}", always_display=True)  # A refusal has no room for a reason.
            return None
        return listener

    async def _agent(self, session: Endpoint, terminal: str | None) -> str:
        """It stays until the connection ends. If another client serves that terminal's, this one waits its turn."""

        def call_client(endpoint: Endpoint, *_: Address) -> Awaitable[object]:
            return self._connection.create_agent_channel(WINDOW_BYTES).open(lambda: endpoint)

        machine = await self._machine()
        link = await machine.wake("SSH")
        path = terminal_agent_socket(machine.home, terminal) if terminal else agent_socket(machine.home, self._id)
        try:
            known = next((each for each in self.listeners if each.address.path == path), None)
            await (known or self._listener(machine, Address(path=path), call_client)).listen(link)
        except RoostError as error:
            session.complain(f"Your agent is not forwarded. {error}")
        return path

    def _listener(self, machine: Machine, address: Address, call_client: CallClient) -> ReverseListener:
        held = sum(not listener.closed.is_set() for each in self._same_user() for listener in each.listeners)
        if self._over.is_set() or held >= MAX_LISTENERS_PER_USER:
            raise LimitError(f"The limit of {MAX_LISTENERS_PER_USER} remote forwards and agents is reached.")

        def arrived(listener: ReverseListener, stream: Stream, peer: Address) -> None:
            async def serve(endpoint: Endpoint) -> None:
                with stream, contextlib.suppress(asyncssh.ChannelOpenError):
                    await call_client(endpoint, listener.address, peer)
                    await forwarding.carry(machine, stream, endpoint)

            try:
                self._channel(serve)
            except asyncssh.ChannelOpenError:
                stream.close()

        self.listeners.add(listener := ReverseListener(machine, address, arrived))
        self._tasks.spawn(listener.serve()).add_done_callback(lambda _: self.listeners.discard(listener))
        return listener

    def _channel(self, serve: Callable[[Endpoint], Coroutine[Any, Any, None]]) -> Endpoint:
        if self._over.is_set() or sum(len(each.channels) for each in self._same_user()) >= MAX_CHANNELS_PER_USER:
            raise asyncssh.ChannelOpenError(
                asyncssh.OPEN_RESOURCE_SHORTAGE, f"The limit of {MAX_CHANNELS_PER_USER} SSH channels is reached"
            )
        endpoint = Endpoint(self._flowing)
        self.channels.add(endpoint)
        self._tasks.spawn(serve(endpoint)).add_done_callback(lambda _: self.channels.discard(endpoint))
        return endpoint
