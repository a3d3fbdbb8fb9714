"""A viewer whose screen is a real terminal: the one behind `roost attach`, or an SSH client's."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Protocol

from roost_server.terminals.channel import Channel
from roost_server.terminals.display import Display
from roost_server.terminals.outbox import PendingInput
from roost_vm.errors import UnavailableError, error_for
from roost_vm.link.messages import terminals as wire
from roost_vm.tasks import first_of

MAX_KEPT_INPUT_BYTES = 2 * wire.INPUT_WINDOW_BYTES
ACK_BYTES = 1024
ACK_SECONDS = 0.04
DEFAULT_SIZE = (80, 24)
LINGER_SECONDS = 1.0
"""After the end of piped input, how long its last command has to print something or to end the shell."""
FIRST_PROMPT_SECONDS = 10
"""A terminal takes input before its shell has started. How long the end of that input waits for a prompt."""


def fit_size(cols: int, rows: int) -> tuple[int, int]:
    """A real terminal's size within the protocol's limits. One that does not know its size reports zeros."""
    return min(cols or DEFAULT_SIZE[0], wire.MAX_COLS), min(rows or DEFAULT_SIZE[1], wire.MAX_ROWS)


class Console(Protocol):
    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows, within the protocol's limits."""

    async def read(self) -> bytes | wire.Resize | None:
        """What was typed, or a new size, or None at the end."""

    async def write(self, data: bytes) -> None:
        """Wait while the console is behind."""


class ConsoleViewer:
    """Outlives its connections: run `take_input` throughout, and `converse` on each one."""

    def __init__(
        self, console: Console, name: str, machine: str | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self.name = name
        self.display = Display()
        self.exit_status: int | None = None
        self.was_attached = self.was_closed = False
        self.heard_at = clock()
        self._console = console
        self._machine = machine
        # The wall clock, since the other one stands still while a laptop sleeps.
        self._clock = clock
        self._id = secrets.token_urlsafe(12)
        self._outbox = PendingInput()
        self._to_send: dict[type[wire.Control], wire.Control] = {}
        """At most one message of each type waits: a later one replaces it."""
        self._stirred = asyncio.Event()
        self._input_acked = asyncio.Event()
        self._prompted = asyncio.Event()
        self._drawn = self._acked = 0
        self._live = False
        self._at_password = False
        self._warning = ""

    def attach_message(self) -> wire.Attach:
        cols, rows = self._console.size
        return wire.Attach(
            viewer=self._id,
            cols=cols,
            rows=rows,
            terminal=self.name,
            machine=self._machine,
            wake=not self.was_attached or bool(self._outbox),
            reopen=not self.was_attached,
            incarnation=self._outbox.incarnation,
            offset=self.display.offset,
        )

    async def take_input(self) -> None:
        """Return some time after the console's input has ended and the terminal has all of it."""
        while (typed := await self._console.read()) is not None:
            if isinstance(typed, wire.Resize):
                self._post(typed)
            elif self._live or typed not in wire.FOCUS_REPORTS:
                self._outbox.add(typed)
                self._stirred.set()
                if not self._live:
                    self._post(wire.Wake())
                elif self.display.is_marked:
                    self._post(wire.Redraw())
                await self.input_down_to(MAX_KEPT_INPUT_BYTES)
        await self.input_down_to(0)
        await first_of(self._prompted.wait(), asyncio.sleep(FIRST_PROMPT_SECONDS))
        await asyncio.sleep(LINGER_SECONDS)

    async def input_down_to(self, size: int) -> None:
        while len(self._outbox) > size:
            self._input_acked.clear()
            await self._input_acked.wait()

    async def converse(self, channel: Channel) -> None:
        """Call this once `attach_message` has gone. Return when the channel or the shell ends."""
        self._drawn = self._acked = 0
        try:
            await first_of(self._listen(channel), self._speak(channel))
        finally:
            self._live = False
            self._outbox.connection_lost(since=self.heard_at)

    async def notice(self, text: str) -> None:
        await self._console.write(self.display.notice(text, self._console.size[0]))

    def _post(self, message: wire.Control) -> None:
        self._to_send[type(message)] = message
        self._stirred.set()

    def _acknowledge(self) -> None:
        if self._drawn > self._acked:
            self._acked = self._drawn
            self._post(wire.Ack(self._drawn))

    async def _speak(self, channel: Channel) -> None:
        self._to_send.pop(wire.Ack, None)
        while True:
            self._stirred.clear()
            while self._to_send:
                await channel.send(self._to_send.pop(next(iter(self._to_send))))
            if self._live and (frame := self._outbox.take()):
                await channel.send(frame.encode())
            else:
                await self._stirred.wait()

    async def _listen(self, channel: Channel) -> None:
        while self.exit_status is None and (item := await channel.receive()) is not None:
            self.heard_at = self._clock()
            if isinstance(item, bytes):
                await self._draw(item)
            else:
                await self._obey(item)

    async def _draw(self, frame: bytes) -> None:
        if drawn := self.display.frame(frame[0], frame[1:]):
            await self._console.write(drawn)
        if self._drawn == self._acked:
            asyncio.get_running_loop().call_later(ACK_SECONDS, self._acknowledge)
        self._drawn += len(frame) - 1
        if self._drawn - self._acked >= ACK_BYTES:
            self._acknowledge()
        if self._warning and self.display.offset is not None:
            warning, self._warning = self._warning, ""
            await self.notice(warning)

    async def _obey(self, message: wire.Control) -> None:
        match message:
            case wire.MachineState():
                await self._machine_changed(message)
            case wire.Attached():
                await self._attached(message)
            case wire.Screen():
                if self._outbox.incarnation is None and not self._outbox:
                    self._outbox.incarnation = message.incarnation
                await self._console.write(self.display.screen(message, self._console.size[1]))
                self._ask_for_history()
            case wire.History():
                self.display.history(message)
            case wire.InputAck():
                self._outbox.acked(message.seq)
                self._input_acked.set()
                self._stirred.set()
            case wire.Echo():
                self._at_password = message.mode == "hidden"
                if message.mode == "raw":
                    self._prompted.set()
            case wire.Renamed():
                self.name = message.terminal
            case wire.Exit():
                self.exit_status, self.was_closed = message.status, message.closed
            case wire.Failure():
                raise error_for(message.code, message.message)

    async def _machine_changed(self, machine: wire.MachineState) -> None:
        self._outbox.connected(self._clock())
        self._live = False
        if machine.state == "failed" and not self.was_attached:
            raise UnavailableError(machine.reason or "The machine failed to start.")
        if machine.state == "waking" and (self.display.size is None or machine.reason):
            await self.notice(machine.reason or "Waking the machine…")
        elif machine.state == "failed" or (machine.state == "off" and self.was_attached):
            await self.notice(f"{machine.reason or 'The machine is off.'} Press a key to start it.")
        elif machine.state == "asleep" and self.display.is_marked:
            await self.notice("The machine is asleep. Press a key to wake it.")

    async def _attached(self, message: wire.Attached) -> None:
        self.name, self.was_attached, self._live = message.terminal, True, True
        if withheld := self._outbox.attached(message):
            text = "what you typed" if self._at_password else repr(withheld[:200].decode(errors="replace"))
            self._warning = f"{'May have run in the last shell' if self._outbox.in_doubt else 'Not sent'}: {text}"
        self._input_acked.set()
        self._stirred.set()
        self.display.drop_history()
        if not message.resumed:
            self.display.offset = None
        elif self.display.is_marked or withheld:
            self._post(wire.Redraw())
        else:
            self._ask_for_history()

    def _ask_for_history(self) -> None:
        # Drawn at another size, its lines would wrap in the wrong places. The next screen may fit.
        if self.display.lacks_history and self.display.size == self._console.size:
            self._post(wire.WantHistory())
