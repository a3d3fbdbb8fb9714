"""The two WebSockets on which viewers attach: the owner's, and the one for share links."""

import asyncio

import msgspec
from aiohttp import web

from roost_server.accounts.accounts import Accounts
from roost_server.http.router import receive_token
from roost_server.http.routing import Access, Call, decode_json, send_json, socket_route
from roost_server.http.throttle import Throttle
from roost_server.machines.machines import Machines
from roost_server.machines.states import State
from roost_server.terminals.channel import Item
from roost_server.terminals.shares import NO_LONGER_GOOD, Shares
from roost_server.terminals.tables import Share
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import NotFoundError, RoostError, UnauthorizedError
from roost_vm.link.messages import terminals as wire
from roost_vm.tasks import first_of

ATTACH_SECONDS = 30
_FINAL_BINARY = 0x82
_SHORT_FRAME_BYTES = 125
"""Up to this length, a WebSocket frame's header is two bytes: its kind, and the length."""
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in wire.FromViewer.__args__}


class _Head(msgspec.Struct):
    type: str
    version: int = wire.VERSION


class ChannelToViewer:
    def __init__(self, call: Call, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._transport = call.request.transport

    def offer(self, frame: bytes) -> bool:
        """aiohttp sends only from a task. It compresses nothing here and writes each frame whole, so none is split."""
        transport = self._transport
        if not transport or transport.is_closing() or transport.get_write_buffer_size():
            return False
        if len(frame) > _SHORT_FRAME_BYTES or self._socket.closed:
            return False
        transport.write(bytes((_FINAL_BINARY, len(frame))) + frame)
        return True

    async def send(self, item: Item) -> None:
        await (self._socket.send_bytes(item) if isinstance(item, bytes) else send_json(self._socket, item))

    async def receive(self) -> Item | None:
        while isinstance((frame := await self._socket.receive()).data, str):
            if decode_json(frame.data, _Head).type in _KNOWN_TYPES:
                message: wire.Control = decode_json(frame.data, wire.FromViewer)
                return message
        return bytes(frame.data) if frame.type is web.WSMsgType.BINARY else None


class TerminalSockets:
    def __init__(self, machines: Machines, terminals: Terminals, shares: Shares, accounts: Accounts) -> None:
        self._machines = machines
        self._terminals = terminals
        self._shares = shares
        self._accounts = accounts
        self._bad_links = Throttle()

    @socket_route("/api/v1/terminal", sends=wire.ToViewer, receives=wire.Attach | wire.FromViewer)
    async def view(self, call: Call, socket: web.WebSocketResponse) -> None:
        """Attach to one of the user's terminals. docs/reference/terminal-protocol.md has the messages."""
        attach = await _receive_attach(socket)
        machine = await self._machines.of(call.user.id, attach.machine or call.query("machine"))
        await self._terminals.serve(machine, attach, ChannelToViewer(call, socket))

    @socket_route(
        "/api/v1/shared-terminal", access=Access.PUBLIC, sends=wire.ToViewer, receives=wire.Attach | wire.FromViewer
    )
    async def view_shared(self, call: Call, socket: web.WebSocketResponse) -> None:
        """Attach to the terminal behind a share link, whose token goes in the `auth` message."""
        token = await receive_token(call, socket)
        try:
            share = await self._shares.find(token)
        except UnauthorizedError:
            self._bad_links.attempt(call.address)
            raise
        with self._shares.visit(share) as over, self._accounts.watch(over.set, share.user_id, share.id):
            await self._shares.find(token)  # It may have been revoked before anything watched for that.
            await first_of(self._visit(call, share, socket), over.wait())
        if over.is_set():
            raise UnauthorizedError(NO_LONGER_GOOD)

    async def _visit(self, call: Call, share: Share, socket: web.WebSocketResponse) -> None:
        attach = await _receive_attach(socket)
        machine = await self._machines.of(share.user_id, share.machine_id)
        if machine.state is State.OFF and machine.abilities.sleeps:
            raise NotFoundError("That terminal has ended.")
        request = wire.OpenViewer(
            viewer=f"{share.id}:{attach.viewer}",
            name=None,
            cols=attach.cols,
            rows=attach.rows,
            read_only=not share.writable,
            incarnation=share.incarnation,
            offset=attach.offset if attach.incarnation == share.incarnation else None,
        )
        await self._terminals.relay(machine, request, ChannelToViewer(call, socket), wake=attach.wake)


async def _receive_attach(socket: web.WebSocketResponse) -> wire.Attach:
    try:
        async with asyncio.timeout(ATTACH_SECONDS):
            frame = await socket.receive()
    except TimeoutError:
        frame = None
    if (
        frame is None
        or frame.type is not web.WSMsgType.TEXT
        or (head := decode_json(frame.data, _Head)).type != "attach"
    ):
        raise RoostError('The message after `auth` must be {"type": "attach", ...}.')
    if head.version != wire.VERSION:
        raise RoostError(
            f"This server speaks terminal protocol {wire.VERSION}, not {head.version}. Upgrade the older end."
        )
    attach: wire.Attach = decode_json(frame.data, wire.Attach)
    wire.checked_name(attach.terminal)
    return attach
