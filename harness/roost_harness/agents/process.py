"""An agent's process, as a transport for the SDK.

The SDK's own would take a line of any length, skip garbage without a word, and read on while nobody listens.
"""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Self

from roost_harness.text import headline, printable
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import AgentProgram
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import Tasks, within

MAX_LINE_BYTES = 32 << 20
MAX_STRAY_LINES = 100
"""In a row. Some agents print a banner or a log line among their messages."""
KEPT_ERROR_BYTES = 1500
EXIT_SECONDS = 2


class AgentError(RoostError):
    code = "agent_failed"


class Process:
    def __init__(self, child: asyncio.subprocess.Process, until_room: Callable[[], Awaitable[None]]) -> None:
        self.messages = 0
        self.stray: str | None = None
        """The first of the lines since the last message, which are none."""
        self._child = child
        self._until_room = until_room
        self._fault: str | None = None
        self._errors = b""
        self._tasks = Tasks()
        self._reading_errors = self._tasks.spawn(self._read_errors())

    @classmethod
    async def start(
        cls,
        program: AgentProgram,
        directory: Path,
        environment: Mapping[str, str],
        until_room: Callable[[], Awaitable[None]],
    ) -> Self:
        variables = {name: value for name, value in {**environment, **program.environment}.items() if value is not None}
        pipe = asyncio.subprocess.PIPE
        try:
            child = await asyncio.create_subprocess_exec(
                *as_in_a_terminal(program.command, keep=program.environment),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=directory,
                env=variables,
                start_new_session=True,
                limit=MAX_LINE_BYTES,
            )
        except OSError as error:
            raise AgentError(f"{program.title} could not be started in {directory}: {error.strerror}.") from None
        return cls(child, until_room)

    @property
    def gone(self) -> bool:
        return self._child.returncode is not None or self._fault is not None

    async def send(self, message: dict[str, Any]) -> None:
        assert self._child.stdin
        self._child.stdin.write(json.dumps(message).encode() + b"\n")
        await self._child.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        assert self._child.stdout
        await asyncio.sleep(0)  # The SDK handles each message in a task, which has to run before there is any filling.
        await self._until_room()
        for _ in range(MAX_STRAY_LINES):
            try:
                line = await self._child.stdout.readline()
            except ValueError:
                self._fault = f"printed a line of over {MAX_LINE_BYTES >> 20} MiB"
                return None
            if not line:
                return None
            if message := _parse(line):
                self.messages, self.stray = self.messages + 1, None
                return message
            self.stray = self.stray or headline(line[:4000].decode(errors="replace"), 200) or None
            if b'"jsonrpc"' in line and line.startswith(b"{"):
                break  # A message was lost, and someone may wait for it.
        self._fault = self.garbage
        return None

    @property
    def garbage(self) -> str:
        return f"printed something that is not the Agent Client Protocol ({self.stray or 'empty lines'})"

    async def fate(self) -> str:
        """What became of it, once it no longer answers."""
        if self._fault:
            return self._fault
        await self._until_exit()
        await asyncio.wait([self._reading_errors], timeout=EXIT_SECONDS)
        if (status := self._child.returncode) is None:
            ending = "closed its output"
        else:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"{self.garbage}, and {ending}" if self.stray else ending

    @property
    def last_errors(self) -> str:
        return printable(self._errors.decode(errors="replace")).strip()

    async def close(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()
        try:
            self._signal(signal.SIGTERM)
            await self._until_exit()
        finally:
            self._signal(signal.SIGKILL)
            await self._tasks.close()

    def _signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    async def _until_exit(self) -> None:
        with contextlib.suppress(TimeoutError):
            await within(self._child.wait(), EXIT_SECONDS)

    async def _read_errors(self) -> None:
        assert self._child.stderr
        while data := await self._child.stderr.read(1 << 16):
            self._errors = (self._errors + data)[-KEPT_ERROR_BYTES:]


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line.decode(errors="replace"))
        # JavaScript cuts strings in the middle of a surrogate pair, and half of one cannot be stored.
        message = json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None
