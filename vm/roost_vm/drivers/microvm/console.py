"""What a VMM and its guest's console print, kept in a log of bounded size.

The VMM writes to a named pipe without waiting. It can therefore outlive the server, and whatever is not read in
time is dropped, so a guest that floods its console costs the host next to nothing.
"""

import asyncio
import contextlib
import os

from roost_vm.drivers.microvm.folder import MachineFolder

MAX_LOG_BYTES = 256 * 1024
"""The log then moves aside, and replaces the one before it."""
READ_BYTES = 64 * 1024
PAUSE_SECONDS = 0.2
TAIL_BYTES = 8 * 1024
MAX_LINE_CHARACTERS = 300


class Console:
    def __init__(self, folder: MachineFolder) -> None:
        self._log = folder.console_log
        pipe = folder.run / "console"
        with contextlib.suppress(FileExistsError):
            os.mkfifo(pipe, 0o600)
        self.descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        """For the VMM's output. Being open for reading too, it never gets SIGPIPE."""
        self._tail = b""
        self._loop = asyncio.get_running_loop()
        self._next: asyncio.Handle = self._loop.call_soon(self._watch)

    def last_lines(self) -> list[str]:
        """They may come from the guest, so they are cut short and made printable."""
        self._drain()
        lines = self._tail.decode(errors="replace").splitlines()
        return ["".join(filter(str.isprintable, line))[:MAX_LINE_CHARACTERS] for line in lines if line.strip()]

    def close(self) -> None:
        if self.descriptor >= 0:
            self._next.cancel()
            self._loop.remove_reader(self.descriptor)
            self._drain()
            os.close(self.descriptor)
            self.descriptor = -1

    def _watch(self) -> None:
        self._loop.add_reader(self.descriptor, self._readable)

    def _readable(self) -> None:
        self._loop.remove_reader(self.descriptor)
        self._drain()
        self._next = self._loop.call_later(PAUSE_SECONDS, self._watch)

    def _drain(self) -> None:
        with contextlib.suppress(OSError):  # nothing to read, or no room for the log
            data = os.read(self.descriptor, READ_BYTES)
            self._tail = (self._tail + data)[-TAIL_BYTES:]
            if self._log.exists() and self._log.stat().st_size + len(data) > MAX_LOG_BYTES:
                self._log.replace(self._log.with_suffix(".log.1"))
            with self._log.open("ab") as log:
                log.write(data)
