"""Serves one viewer of a terminal on one stream."""

import asyncio
from collections.abc import Iterator

from roost_vm.errors import ConflictError
from roost_vm.guest.terminals.inflow import Typist
from roost_vm.guest.terminals.outflow import Outflow
from roost_vm.guest.terminals.terminal import Terminal
from roost_vm.link import Stream
from roost_vm.link.messages import terminals as wire
from roost_vm.link.stream import decode
from roost_vm.tasks import first_of

SETTLE_SECONDS = 0.05
"""How long a program gets to echo input. Acknowledgements wait as long, so that typing sends few of them."""
PROMPT_ACK_BYTES = 16 * 1024


class Viewer:
    def __init__(self, terminal: Terminal, request: wire.OpenViewer, stream: Stream) -> None:
        self.name = request.viewer
        self.size = (request.cols, request.rows)
        self.read_only = request.read_only
        self._terminal = terminal
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._stirred = asyncio.Event()
        # Visitors who only watch must not crowd out the record of what others have typed.
        self._typist = Typist() if self.read_only else terminal.inflow.typist(self.name)
        offset = request.offset if request.incarnation == terminal.incarnation else None
        self._outflow = Outflow(terminal.incarnation, terminal.emulator, terminal.log, offset)
        # What the viewer was last told.
        self._name, self._title, self._bells = terminal.name, terminal.title, terminal.bells
        self._acked = self._typist.accepted
        self._echo: wire.Echo | None = None
        # What it is to be told once input has settled.
        self._settled = self._typist.written
        self._ack_due = False
        self._settling: asyncio.TimerHandle | None = None
        self._retry: asyncio.TimerHandle | None = None

    async def serve(self) -> None:
        terminal = self._terminal
        terminal.add(self)
        try:
            resumed = not self._outflow.owes_screen
            await self._stream.send(
                wire.Attached(self._name, terminal.incarnation, self._acked, resumed, self.read_only, self._title)
            )
            await first_of(self._listen(), self._speak())
        finally:
            terminal.remove(self)
            self._outflow.close()
            for timer in (self._settling, self._retry):
                if timer:
                    timer.cancel()

    def printing(self, output: bytes) -> None:
        if self._outflow.is_ready_for(len(output)) and self._stream.offer_record(wire.OUTPUT_PREFIX + output):
            self._outflow.passed_on(len(output), self._loop.time())

    def printed(self) -> None:
        terminal = self._terminal
        if (
            self._outflow.caught_up
            and (self._title, self._bells) == (terminal.title, terminal.bells)
            and (self._echo is None or self._echo.mode == terminal.echo_mode)
        ):
            self._settle_soon()
        else:
            self.changed()

    def changed(self) -> None:
        if not self._outflow.between_screens:
            self._stirred.set()
        self._settle_soon()

    def resized(self) -> None:
        self._outflow.resized()

    def replaced(self) -> None:
        self._stream.reset(ConflictError("This viewer attached again somewhere else."))

    async def _listen(self) -> None:
        stream, terminal = self._stream, self._terminal
        # A stream that was replaced may still hold input, which the viewer has given up or sent again.
        while (record := await stream.receive_record(shortcut=self._type_at_once)) is not None and terminal.has(self):
            if record.startswith(b"{"):
                self._obey(decode(record, wire.ToTerminal))
            else:
                await terminal.input_room()
                self._type(wire.Input.decode(record))

    def _type_at_once(self, record: bytes) -> bool:
        if self._terminal.inflow.is_full or not (keys := wire.Input.match(record)):
            return False
        self._type(keys)
        return True

    def _type(self, keys: wire.Input) -> None:
        if keys.incarnation == self._terminal.incarnation and not self.read_only:
            self._terminal.type(self._typist, keys.seq, keys.data, None if keys.data in wire.FOCUS_REPORTS else self)
            self._settle_soon()
            # Enter is acknowledged at once. If the machine stopped first, a command that ran would become a draft.
            self._ack_due |= b"\r" in keys.data
            if self._ack_due or self._typist.written - self._acked >= PROMPT_ACK_BYTES:
                self._stirred.set()

    def _obey(self, message: wire.ToTerminal) -> None:
        match message:
            case wire.Ack():
                self._outflow.window.acked(message.bytes, self._loop.time())
            case wire.Resize():
                self.size = (message.cols, message.rows)
                self._terminal.offer_size(self)
            case wire.WantHistory():
                self._outflow.want_history()
            case wire.Redraw():
                self._outflow.want_redraw()
        self._stirred.set()

    def _settle_soon(self) -> None:
        """Output starts the timer too: a program may turn echo off just after it has printed its prompt."""
        if self._settling is None:
            self._settling = self._loop.call_later(
                SETTLE_SECONDS, self._settle, self._typist.written, self._terminal.log.end
            )

    def _settle(self, written: int, offset: int) -> None:
        self._settling, self._settled, self._ack_due = None, written, True
        self._stirred.set()
        if (written, offset) != (self._typist.written, self._terminal.log.end):
            self._settle_soon()

    async def _speak(self) -> None:
        while True:
            self._stirred.clear()
            while (item := self._outflow.take(self._loop.time())) is not None:
                if isinstance(item, wire.Control):
                    await self._stream.send(item)
                elif item:
                    await self._stream.send_record(item)
                else:
                    await asyncio.sleep(0)
                    self._stirred.set()
                    break
            for message in self._news():
                await self._stream.send(message)
            if self._terminal.exit_status is not None and self._outflow.caught_up:
                await self._stream.send(wire.Exit(self._terminal.exit_status, self._terminal.closed))
                return
            if self._retry:
                self._retry.cancel()
            retry_at = self._outflow.retry_at
            self._retry = None if retry_at is None else self._loop.call_at(retry_at, self._stirred.set)
            await self._stirred.wait()

    def _news(self) -> Iterator[wire.Control]:
        """Differences from what the viewer knows, so nothing piles up for one that has stalled."""
        terminal = self._terminal
        unacked = self._typist.written - self._acked
        if unacked >= PROMPT_ACK_BYTES or (unacked > 0 and (self._ack_due or terminal.exit_status is not None)):
            self._acked = self._typist.written
            yield wire.InputAck(self._acked)
        self._ack_due = False
        if not self._outflow.window.room:
            return
        seq = self._settled if self._outflow.caught_up or not self._echo else self._echo.seq
        if not self.read_only and (echo := wire.Echo(terminal.echo_mode, seq)) != self._echo:
            self._echo = echo
            yield echo
        if self._name != terminal.name:
            self._name = terminal.name
            yield wire.Renamed(self._name)
        if self._title != terminal.title:
            self._title = terminal.title
            yield wire.TitleChanged(self._title)
        if self._bells != terminal.bells:
            self._bells = terminal.bells
            yield wire.Bell()
