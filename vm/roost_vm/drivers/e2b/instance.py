"""One running E2B sandbox. The server dials it, through E2B's proxy, so the sandbox needs no way out."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path
from typing import Literal, Self

import e2b
import msgspec
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from roost_vm import durable
from roost_vm.drivers.contract import SnapshotError
from roost_vm.drivers.e2b.service import SandboxLostError, asking_e2b
from roost_vm.drivers.e2b.template import PORT
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.link.websocket import Dial
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

LEASE_SECONDS = 300
"""E2B pauses a sandbox this long after the last renewal, so a server that died does not go on paying."""
RENEW_SECONDS = 60
REDIAL_SECONDS = 0.2
DIALS_PER_RESUME = 10
COUNT_SECONDS = 10
BEHIND = 3
COUNT_BEAT = (
    'cd /opt/roost && {{ [ "$(cat beats 2>/dev/null || echo 0)" -ge {least} ] || exit {behind}; }} && '
    "echo {new} > beats.new && sync beats.new && mv beats.new beats && sync ."
)
WENT_BACK = "The sandbox failed at E2B, and went back to its last pause. Files changed since then are lost."


class Rental(msgspec.Struct):
    """Which sandbox a machine has."""

    sandbox_id: str
    state: Literal["running", "suspended", "off"]
    code: str
    account: str = ""
    """A digest of the key and address with which it was last reached."""
    beats: int = 0
    """The sandbox's disk has this count too, since E2B revives one that died from its last pause without a word."""
    went_back: bool = False
    """Until the user is told."""
    version: int = 1

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return msgspec.json.decode((folder / "e2b.json").read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise RoostError(f"{folder / 'e2b.json'} is damaged ({error}): restore it from a backup.") from None

    def save(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with durable.writing(folder / "e2b.json") as file:  # It is the only way to the user's files.
            file.write(msgspec.json.encode(self))

    @staticmethod
    def forget(folder: Path) -> None:
        (folder / "e2b.json").unlink(missing_ok=True)


class RentedSandbox:
    def __init__(self, sandbox: e2b.AsyncSandbox, rental: Rental, folder: Path) -> None:
        self._sandbox = sandbox
        self._rental = rental
        self._folder = folder
        self._calls = Tasks()
        self._renewed_at = time.monotonic()
        self._ended = asyncio.Event()
        self._counting = asyncio.Lock()
        self._counted = asyncio.Event()
        self._note("running")

    async def count_beat(self) -> None:
        """Call it whenever E2B may have resumed the sandbox."""
        rental = self._rental
        async with self._counting:
            try:
                if not await self._raise_count(least=rental.beats):
                    rental.went_back = True
                    rental.save(self._folder)
                    self._counted.set()
                    await self._raise_count(least=0)
            except RoostError as error:
                log.warning("%s", error)

    async def _raise_count(self, least: int) -> bool:
        command = COUNT_BEAT.format(least=least, behind=BEHIND, new=self._rental.beats + 1)
        with asking_e2b("check the sandbox's disk"):
            try:
                await self._sandbox.commands.run(command, user="root", timeout=COUNT_SECONDS, retain_output=False)
            except e2b.CommandExitException as error:
                if error.exit_code == BEHIND:
                    return False
                raise
            self._rental.beats += 1
            self._rental.save(self._folder)
        return True

    async def next_alert(self) -> str:
        while not self._rental.went_back:
            self._counted.clear()
            await self._counted.wait()
        self._rental.went_back = False
        self._rental.save(self._folder)
        return WENT_BACK

    async def _renew(self, to: str) -> None:
        with asking_e2b(to):
            await self._sandbox.connect(timeout=LEASE_SECONDS)  # Unlike `set_timeout`, it also undoes a pause.
        await self.count_beat()

    def _note(self, state: Literal["running", "suspended", "off"]) -> None:
        self._rental.state = state
        self._rental.save(self._folder)

    async def connect(self) -> MessagePipe:
        while True:
            for _ in range(DIALS_PER_RESUME):
                with contextlib.suppress(OSError, EOFError, WebSocketException):
                    pipe = MessagePipe()
                    self._calls.spawn(_carry(pipe, await self._dial()))
                    return pipe
                await asyncio.sleep(REDIAL_SECONDS)
            # E2B may have paused it, as it does at the end of a plan's longest run.
            with contextlib.suppress(UnavailableError):
                await self._renew("resume the sandbox")

    async def _dial(self) -> ClientConnection:
        sandbox = self._sandbox
        url = sandbox.connection_config.get_sandbox_direct_url(sandbox.sandbox_id, sandbox.sandbox_domain, PORT)
        headers = {
            "E2b-Sandbox-Id": sandbox.sandbox_id,
            "E2b-Sandbox-Port": str(PORT),
            "E2b-Traffic-Access-Token": sandbox.traffic_access_token or "",
        }
        return await Dial("ws" + url.removeprefix("http"), additional_headers=headers, compression=None)

    async def suspend(self) -> None:
        await self._calls.close()
        with asking_e2b("pause the sandbox"):
            await self._sandbox.pause(mode="full")
        self._note("suspended")
        self._ended.set()

    async def stop(self, grace_seconds: float = 0) -> None:
        """E2B has no "off" that keeps the files. It pauses the sandbox without its memory, which comes to the same."""
        await self._calls.close()
        if self._ended.is_set():
            return
        try:
            with asking_e2b("pause the sandbox"):
                await self._sandbox.pause(mode="filesystem")
        except RoostError as error:
            log.warning("%s Its lease ends by itself.", error)
        self._note("off")
        self._ended.set()

    async def wait(self) -> str:
        """The lease is renewed for as long as someone waits here, which is while the machine is waking or awake."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._renewed_at + RENEW_SECONDS - time.monotonic()):
                    await self._ended.wait()
                    return "The sandbox was paused."
            self._renewed_at = time.monotonic()
            try:
                await self._renew("renew the sandbox's lease")
            except (SandboxLostError, SnapshotError) as error:
                return str(error)
            except RoostError as error:
                log.warning("%s", error)


async def _carry(pipe: MessagePipe, socket: ClientConnection) -> None:
    try:
        with contextlib.suppress(WebSocketException):
            await pipe.carry(socket, socket.send)
    finally:
        socket.transport.abort()
