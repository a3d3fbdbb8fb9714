"""One incarnation of a terminal: joins its PTY to its screen, its input queue and its viewers."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import Protocol

from roost_vm.errors import ConflictError, LimitError
from roost_vm.guest.space import UserSpace
from roost_vm.guest.terminals.inflow import Inflow, Typist
from roost_vm.guest.terminals.outflow import OutputLog
from roost_vm.guest.terminals.pty import Pty
from roost_vm.guest.terminals.screen import Emulator, Listener
from roost_vm.guest.terminals.sieve import Sieve, without_queries
from roost_vm.link.messages.terminals import (
    MAX_NOTICE_CHARS,
    MAX_TITLE_CHARS,
    MAX_VIEWERS,
    Attention,
    EchoMode,
    TerminalInfo,
)
from roost_vm.tasks import within

BELL_SECONDS = 1.0
"""The least time between two bells. A bell this soon after input answers a key, and calls nobody."""
HANGUP_SECONDS = 3.0
LAST_READS = 16
"""How many reads gather what the shell left behind. A background job could write for ever."""


class Watcher(Protocol):
    """A viewer, as its terminal sees it."""

    name: str
    size: tuple[int, int]
    read_only: bool

    def printing(self, output: bytes) -> None:
        """A chance to pass `output` on before it is logged or parsed, so that an echo waits for neither."""

    def printed(self) -> None:
        """Output was logged or parsed."""

    def changed(self) -> None:
        """There may be something to send."""

    def resized(self) -> None: ...

    def replaced(self) -> None: ...


class Terminal:
    """Whoever makes one awaits `run`, which ends when the shell has."""

    def __init__(
        self,
        space: UserSpace,
        name: str,
        size: tuple[int, int],
        on_change: Callable[[], None],
        on_attention: Callable[[Attention], None],
        on_print: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self.incarnation = int.from_bytes(os.urandom(6))
        self.title = ""
        self.bells = 0
        self.exit_status: int | None = None
        self.closed = False
        """Whether somebody closed the terminal, which is then why its shell ends."""
        self.emulator = new_emulator(*size, self)
        self.log = OutputLog()
        self.inflow = Inflow()
        self._on_change = on_change
        self._on_attention = on_attention
        self._on_print = on_print
        self._loop = asyncio.get_running_loop()
        self._sieve = Sieve()
        self._viewers: dict[str, Watcher] = {}
        self._sizer: str | None = None
        self._typed_at = self._rang_at = float("-inf")
        self._input_room = asyncio.Event()
        self._awaiting_room = False
        self._working = False
        self._pty: Pty | None = Pty(space, name, *size)
        self._shell = self._pty.shell
        self._loop.add_reader(self._pty.fd, self._read)

    @property
    def info(self) -> TerminalInfo:
        cols, rows = self.emulator.size
        return TerminalInfo(self.name, self.incarnation, self.title, cols, rows, len(self._viewers), self.exit_status)

    @property
    def echo_mode(self) -> EchoMode:
        return self._pty.echo_mode if self._pty else "hidden"

    async def run(self) -> None:
        try:
            status = await self._shell.wait()
            for _ in range(LAST_READS):
                self._read()
            self.exit_status = status
        finally:
            self._close_pty()
            self.emulator.deafen()
        self._announce()

    async def hang_up(self) -> None:
        self._close_pty()
        try:
            await within(asyncio.shield(self._shell.wait()), HANGUP_SECONDS)
        except TimeoutError:
            self._shell.signal(signal.SIGKILL)

    def rename(self, name: str) -> None:
        self.name = name
        self._announce()

    def add(self, viewer: Watcher) -> None:
        if previous := self._viewers.get(viewer.name):
            previous.replaced()
        elif len(self._viewers) >= MAX_VIEWERS:
            raise LimitError(f"The terminal {self.name} has its limit of {MAX_VIEWERS} viewers. Detach one.")
        self._viewers[viewer.name] = viewer
        self.offer_size(viewer)
        self._on_change()

    def has(self, viewer: Watcher) -> bool:
        return self._viewers.get(viewer.name) is viewer

    def remove(self, viewer: Watcher) -> None:
        if self.has(viewer):
            del self._viewers[viewer.name]
            self._on_change()

    def offer_size(self, viewer: Watcher) -> None:
        """Take the viewer's size, unless another one typed last and is still here."""
        if viewer.read_only or (self._sizer != viewer.name and self._sizer in self._viewers):
            return
        self._sizer = viewer.name
        if self._pty and viewer.size != self.emulator.size:
            self.emulator.resize(*viewer.size)
            self._pty.resize(*viewer.size)
            self.log.restart()
            for each in self._viewers.values():
                each.resized()
            self._announce()

    async def input_room(self) -> None:
        """Waits only if megabytes are queued."""
        while self._pty and self.inflow.is_full:
            self._input_room.clear()
            await self._input_room.wait()

    def type(self, typist: Typist, seq: int, data: bytes, sizer: Watcher | None = None) -> None:
        """Queue input, for which there must be room, and give the terminal the size of `sizer` first."""
        if self._pty and self.inflow.accept(typist, seq, data):
            self._typed_at = self._loop.time()
            if sizer and self._sizer != sizer.name:
                self._sizer = sizer.name
                self.offer_size(sizer)
            self._write()

    def require_running(self) -> None:
        if self.exit_status is not None:
            raise ConflictError(f"The shell in the terminal {self.name} has ended. Attach to start a new one.")

    def reply(self, answer: bytes) -> None:
        self.inflow.reply(answer)

    def ring(self) -> None:
        now = self._loop.time()
        if now - self._rang_at >= BELL_SECONDS:
            self._rang_at = now
            self.bells += 1
            if now - self._typed_at >= BELL_SECONDS:
                self._on_attention(Attention(self.name, "", ""))

    def retitle(self, title: str) -> None:
        if (title := _printable(title, MAX_TITLE_CHARS)) != self.title:
            self.title = title
            self._on_change()

    def notify(self, title: str, body: str) -> None:
        self._on_attention(Attention(self.name, _printable(title, MAX_TITLE_CHARS), _printable(body, MAX_NOTICE_CHARS)))

    def _read(self) -> None:
        if self._pty and (output := self._sieve.whole(self._pty.read())):
            shown = without_queries(output)
            for viewer in self._viewers.values():
                viewer.printing(shown)
            self.log.append(shown)
            self.emulator.feed(output)
            if not _only_redraws(output):
                self._on_print()
            self._parsed()

    def _parsed(self) -> None:
        if self.inflow.queued and not self._awaiting_room:
            self._write()
        for viewer in self._viewers.values():
            viewer.printed()
        if self.emulator.has_work and not self._working:
            self._working = True
            self._loop.call_soon(self._work)

    def _work(self) -> None:
        """A step at a time, so that the prompt after a Ctrl-C is not held up behind it."""
        self._working = False
        if self.emulator.has_work:
            self.emulator.work()
        self._parsed()

    def _write(self) -> None:
        if not self._pty:
            return
        self.inflow.drain(self._pty.write)
        self._input_room.set()
        if self._awaiting_room:
            self._stir_viewers()
        if bool(self.inflow.queued) != self._awaiting_room:
            self._awaiting_room = not self._awaiting_room
            if self._awaiting_room:
                self._loop.add_writer(self._pty.fd, self._write)
            else:
                self._loop.remove_writer(self._pty.fd)

    def _close_pty(self) -> None:
        if pty := self._pty:
            self._pty = None
            self._loop.remove_reader(pty.fd)
            self._loop.remove_writer(pty.fd)
            pty.close()
            self._input_room.set()

    def _stir_viewers(self) -> None:
        for viewer in self._viewers.values():
            viewer.changed()

    def _announce(self) -> None:
        self._stir_viewers()
        self._on_change()


def _only_redraws(output: bytes) -> bool:
    """Whether output just repaints a place on the screen, as the clock in a status line does."""
    return b"\x1b" in output and b"\n" not in output and b"\r" not in output


def _printable(text: str, limit: int) -> str:
    return "".join(character for character in text[:limit] if character.isprintable())


def new_emulator(cols: int, rows: int, listener: Listener) -> Emulator:
    # A machine that is booted for a chat never needs the library.
    from roost_vm.guest.terminals.ghostty.emulator import GhosttyEmulator

    return GhosttyEmulator(cols, rows, listener)
