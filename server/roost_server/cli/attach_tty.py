"""The user's own terminal as a console: raw mode, size changes and the detach key."""

import asyncio
import contextlib
import os
import re
import select
import signal
import termios
import tty
from collections.abc import Iterator

from roost_server.terminals.console import DEFAULT_SIZE, fit_size
from roost_vm.errors import RoostError
from roost_vm.link.messages.terminals import MAX_INPUT_FRAME_BYTES, Resize

STDIN, STDOUT = 0, 1
_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


class DetachKey:
    """Finds a control key in input, however a program has asked for keys to be reported, but never in a paste."""

    def __init__(self, name: str) -> None:
        chosen = re.fullmatch(r"(?:ctrl[-+]|\^)([a-z\\\]^_])", name.lower())
        if not chosen:
            raise RoostError(f"{name!r} is not a detach key. Give one like ctrl-] or ctrl-q, or `none`.")
        code = ord(chosen[1])
        forms = (bytes([code & 0x1F]), b"\x1b[27;5;%d~" % code, b"\x1b[%d;5u" % code, _PASTE_START, _PASTE_END)
        self._pattern = re.compile(b"|".join(map(re.escape, forms)))
        self._in_paste = False

    def find(self, typed: bytes) -> int | None:
        for found in self._pattern.finditer(typed):
            if found.group() in (_PASTE_START, _PASTE_END):
                self._in_paste = found.group() == _PASTE_START
            elif not self._in_paste:
                return found.start()
        return None


class LocalConsole:
    """Leaves the descriptors blocking, since the user's shell shares them."""

    def __init__(self, key: DetachKey | None) -> None:
        self.detached = asyncio.Event()
        self._key = key if os.isatty(STDIN) else None
        self._stirred = asyncio.Event()
        self._resized = False

    @property
    def size(self) -> tuple[int, int]:
        for descriptor in (STDOUT, STDIN):
            with contextlib.suppress(OSError):
                return fit_size(*os.get_terminal_size(descriptor))
        return DEFAULT_SIZE

    @contextlib.contextmanager
    def raw(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if os.isatty(STDIN):
                undo.callback(_restore, termios.tcgetattr(STDIN))
                tty.setraw(STDIN, termios.TCSANOW)
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGWINCH, self._window_changed)
            undo.callback(loop.remove_signal_handler, signal.SIGWINCH)
            yield

    async def read(self) -> bytes | Resize | None:
        loop = asyncio.get_running_loop()
        while self.detached.is_set() or not (self._resized or select.select([STDIN], [], [], 0)[0]):
            self._stirred.clear()
            if not self.detached.is_set():
                loop.add_reader(STDIN, self._stirred.set)
            try:
                await self._stirred.wait()
            finally:
                loop.remove_reader(STDIN)
        if self._resized:
            self._resized = False
            return Resize(*self.size)
        try:
            typed = os.read(STDIN, MAX_INPUT_FRAME_BYTES)
        except OSError:
            return None
        if self._key and (at := self._key.find(typed)) is not None:
            self.detached.set()
            return typed[:at]
        return typed or None

    async def write(self, data: bytes) -> None:
        self.write_now(data)

    def write_now(self, data: bytes) -> None:
        """Blocks while the user's terminal is behind, which is just what should hold back acknowledgements."""
        rest = memoryview(data)
        try:
            while rest:
                select.select([], [STDOUT], [])
                with contextlib.suppress(BlockingIOError):
                    rest = rest[os.write(STDOUT, rest) :]
        except OSError:
            self.detached.set()

    def _window_changed(self) -> None:
        self._resized = True
        self._stirred.set()


def _restore(modes: list[int | list[bytes | int]]) -> None:
    with contextlib.suppress(termios.error):  # The window may have been closed.
        termios.tcsetattr(STDIN, termios.TCSADRAIN, modes)
