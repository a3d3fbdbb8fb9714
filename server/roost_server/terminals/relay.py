"""Joins a viewer to its terminal, and opens a new stream beneath it after each sleep."""

import asyncio
import contextlib
import itertools
import time

import msgspec
from msgspec.structs import replace

from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_server.terminals.channel import ViewerChannel
from roost_server.terminals.saved import SavedScreens
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError, ProtocolError, Stream
from roost_vm.link.messages import terminals as wire
from roost_vm.link.stream import decode
from roost_vm.tasks import first_of

MAX_RECORD_BYTES = 64 * 1024
ASK_SECONDS = 1.0
"""How often typing tells an awake machine that someone is there, which restarts its ceiling."""
RECORDS_PER_TURN = 32
"""After this many the relay lets other tasks run, so that a flood of tiny records stalls no other user."""


class ViewerRelay:
    """It holds no input and no output: the viewer sends again what was lost, and the guest knows what to skip."""

    def __init__(self, machine: Machine, request: wire.OpenViewer, viewer: ViewerChannel, saved: SavedScreens) -> None:
        self._machine = machine
        self._request = replace(request)
        """Kept up to date with the size, name and offset, for the next stream."""
        self._viewer = viewer
        self._saved = saved
        self._stream: Stream | None = None
        self._wanted = asyncio.Event()
        self._state_changed = asyncio.Event()
        self._told: wire.MachineState | None = None
        self._has_screen = request.offset is not None
        self._screen_offset = self._screen_left = 0
        self._asked_at = 0.0
        self._sent = 0
        self._sent_before_stream = 0

    async def run(self, *, wake: bool) -> None:
        """Return when the viewer leaves or the shell ends."""
        if wake and not self._request.read_only:
            self._wanted.set()
        unwatch = self._machine.watch(lambda _: self._state_changed.set())
        try:
            await first_of(self._follow(), self._listen(), self._wake_when_wanted())
        finally:
            unwatch()

    async def _wake_when_wanted(self) -> None:
        while await self._wanted.wait():
            try:
                await self._machine.wake("a terminal")
            except RoostError as error:
                self._told = wire.MachineState(State.FAILED, str(error))
                await self._viewer.send(self._told)
            self._wanted.clear()

    async def _listen(self) -> None:
        while (item := await self._viewer.receive()) is not None:
            match item:
                case bytes():
                    keys = wire.Input.decode(item)
                    if not self._request.read_only:
                        await self._to_terminal(item)
                        if keys.data not in wire.FOCUS_REPORTS:
                            self._typed()
                case wire.Ack() if item.bytes > self._sent_before_stream:
                    await self._to_terminal(wire.Ack(item.bytes - self._sent_before_stream))
                case wire.Resize():
                    self._request.cols, self._request.rows = item.cols, item.rows
                    await self._to_terminal(item)
                case wire.WantHistory() | wire.Redraw():
                    await self._to_terminal(item)
                case wire.Wake() if not self._request.read_only:
                    self._wanted.set()
                case wire.Ping():
                    await self._viewer.send(wire.Pong(item.id))

    def _typed(self) -> None:
        self._machine.touch()
        if not self._machine.link or time.monotonic() - self._asked_at > ASK_SECONDS:
            self._asked_at = time.monotonic()
            self._wanted.set()

    async def _to_terminal(self, item: wire.Control | bytes) -> None:
        # If the stream has failed, reading it says why.
        if stream := self._stream:
            record = item if isinstance(item, bytes) else msgspec.json.encode(item)
            if not stream.offer_record(record):
                with contextlib.suppress(RoostError):
                    await stream.send_record(record)

    async def _follow(self) -> None:
        while True:
            link = await self._await_link()
            try:
                with link.open(self._request) as self._stream:
                    self._sent_before_stream = self._sent
                    return await self._to_viewer(self._stream)
            except LinkLostError:
                if not link.is_closed:
                    raise
            finally:
                self._stream = None

    async def _await_link(self) -> Link:
        while True:
            self._state_changed.clear()
            if (state := wire.MachineState(self._machine.state, self._machine.reason)) != self._told:
                self._told = state
                await self._viewer.send(state)
                continue
            if link := self._machine.link:
                return link
            if not self._has_screen:
                await self._show_saved_screen()
            await first_of(self._state_changed.wait(), self._machine.next_link())

    async def _show_saved_screen(self) -> None:
        request = self._request
        screens = await self._saved.load(self._machine)
        found = [each for each in screens if each.info.incarnation == request.incarnation] or [
            each
            for each in screens
            if each.info.name == request.name and (each.info.exit_status is None or not request.reopen)
        ]
        if found and found[0].drawing:
            info, drawing = found[0].info, found[0].drawing
            self._has_screen = True
            self._sent += len(drawing)
            await self._viewer.send(wire.Screen(info.incarnation, 0, info.cols, info.rows, len(drawing), 0, "saved"))
            await self._viewer.send(bytes((wire.Kind.SCREEN,)) + drawing)

    async def _to_viewer(self, stream: Stream) -> None:
        for count in itertools.count(1):
            record = await stream.receive_record(MAX_RECORD_BYTES, self._pass_on_at_once)
            if not record:
                raise UnavailableError("The machine dropped the terminal. Attach again.")
            if record.startswith(b"{"):
                message = decode(record, wire.FromTerminal)
                self._note(message)
                await self._viewer.send(message)
                if isinstance(message, wire.Exit):
                    return
            else:
                self._count(record[0], len(record) - 1)
                await self._viewer.send(record)
            if count % RECORDS_PER_TURN == 0:
                await asyncio.sleep(0)

    def _pass_on_at_once(self, record: bytes) -> bool:
        if passed := record.startswith(wire.OUTPUT_PREFIX) and self._viewer.offer(record):
            self._count(record[0], len(record) - 1)
        return passed

    def _note(self, message: wire.FromTerminal) -> None:
        request = self._request
        match message:
            case wire.Attached():
                request.incarnation, request.reopen = message.incarnation, False
                request.name = request.name and message.terminal
                request.offset = request.offset if message.resumed else None
            case wire.Renamed():
                request.name = request.name and message.terminal
            case wire.Screen():
                self._has_screen = True
                request.offset, self._screen_left = None, message.bytes
                self._screen_offset = message.offset

    def _count(self, kind: int, size: int) -> None:
        self._sent += size
        if kind == wire.Kind.OUTPUT:
            if self._request.offset is not None:
                self._request.offset += size
        elif kind == wire.Kind.SCREEN:
            self._screen_left -= size
            if not self._screen_left:
                self._request.offset = self._screen_offset
        elif kind != wire.Kind.HISTORY:
            raise ProtocolError("The machine sent a terminal frame of an unknown kind.")
