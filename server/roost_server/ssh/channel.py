"""An SSH channel as something to read and write, with flow control both ways."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import asyncssh

from roost_server.terminals.console import DEFAULT_SIZE, fit_size
from roost_vm.link.messages.terminals import Resize

BUFFER_BYTES = 256 * 1024


class Endpoint(asyncssh.SSHServerSession[bytes], asyncssh.SSHTCPSession[bytes], asyncssh.SSHUNIXSession[bytes]):
    """Serves both session and forwarding channels. It is also the console of a terminal.

    `flowing` is set while the connection's socket can take more.
    """

    def __init__(self, flowing: asyncio.Event) -> None:
        self.channel: Any = None
        self.size = DEFAULT_SIZE
        self.has_terminal = False
        self.command: str | None = None
        self.sftp = False
        self.offers_agent = False
        self.on_signal: Callable[[str], object] = lambda name: None
        self.closed = asyncio.Event()
        self.unread = asyncio.Event()
        """Set once the client has said that nothing reads its standard output any more."""
        self._started = asyncio.Event()
        self._flowing = flowing
        self._received: deque[bytes] = deque()
        self._received_bytes = 0
        self._resized = False
        self._ended = False
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def ready(self) -> bool:
        """Wait until the client has said what it wants. False if it has gone instead."""
        await self._started.wait()
        return not self.closed.is_set()

    async def read(self) -> bytes | Resize | None:
        """The next input or change of size, or None at the end."""
        while not (self._resized or self._received or self._ended):
            self._readable.clear()
            await self._readable.wait()
        if self._resized:
            self._resized = False
            return Resize(*self.size)
        if not self._received:
            return None
        data = self._received.popleft()
        self._received_bytes -= len(data)
        if self._received_bytes < BUFFER_BYTES // 2:
            self.channel.resume_reading()
        return data

    async def write(self, data: bytes, *, error: bool = False) -> None:
        """What is written after the client has gone is dropped."""
        if not self.channel.is_closing():
            self.channel.write(data, asyncssh.EXTENDED_DATA_STDERR if error else None)
        await self._writable.wait()
        await self._flowing.wait()

    def write_eof(self) -> None:
        if not self.channel.is_closing():
            self.channel.write_eof()

    def complain(self, text: str) -> None:
        """Show a line on the client's standard error. A forwarded connection has none."""
        if isinstance(self.channel, asyncssh.SSHServerChannel) and not self.channel.is_closing():
            self.channel.write_stderr(f"roost: {text}\r\n".encode())

    def connection_made(self, chan: Any) -> None:
        self.channel = chan
        # asyncssh finds handlers by their names. Its own for an agent would listen on the host.
        chan._process_eow_at_openssh_dot_com_request = self._end_of_write
        chan._process_auth_agent_req_at_openssh_dot_com_request = self._agent_offered

    def _agent_offered(self, packet: object) -> bool:
        self.offers_agent = True
        return True

    def _end_of_write(self, packet: object) -> bool:
        self.unread.set()
        if self.has_terminal:  # A terminal cannot be half closed.
            self.channel.close()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        for event in (self.closed, self._started, self._readable, self._writable):
            event.set()

    def session_started(self) -> None:
        self._started.set()

    def pty_requested(self, term_type: str, term_size: tuple[int, int, int, int], term_modes: object) -> bool:
        self.has_terminal = True
        self.size = fit_size(*term_size[:2])
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self.size = fit_size(width, height)
        self._resized = True
        self._readable.set()

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        self.command = command
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        self.sftp = subsystem == "sftp"
        return self.sftp

    def signal_received(self, signal: str) -> None:
        self.on_signal(signal)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._received.append(data)
        self._received_bytes += len(data)
        self._readable.set()
        if self._received_bytes > BUFFER_BYTES:
            self.channel.pause_reading()

    def eof_received(self) -> bool:
        self._ended = True
        self._readable.set()
        return True  # The other direction stays open.

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
