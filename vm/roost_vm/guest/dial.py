"""The guest's services on a computer that accepts no connections: it dials the gateway, and goes on dialling."""

import asyncio
import random
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec
from websockets.exceptions import ConnectionClosed, WebSocketException

from roost_vm.errors import RoostError
from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.space import PlainSpace
from roost_vm.link import Pipe
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.link.messages.dial import LINK_PATH, Auth, Refusal, TokenRefusedError, Welcome
from roost_vm.link.websocket import Dial
from roost_vm.tasks import first_of

WELCOME_SECONDS = 20
CLOSE_SECONDS = 1
FIRST_PAUSE_SECONDS = 0.1
STEADY_SECONDS = 5
"""After a connection that lasted this long, the pauses start again from the shortest."""


class Pace(NamedTuple):
    """How soon a silent gateway is noticed, and how often one that is away is dialled."""

    open_seconds: float
    ping_seconds: float
    pong_seconds: float
    longest_pause_seconds: float


PATIENT = Pace(open_seconds=20, ping_seconds=20, pong_seconds=20, longest_pause_seconds=15)


class Dialler:
    """Keeps one WebSocket to the gateway open, and hands each to `serve` as a pipe. `HTTPS_PROXY` is honoured.

    `token` is a machine's token or a single-use ticket. `report` is told of each change, in a sentence.
    """

    def __init__(
        self,
        url: str,
        token: str,
        serve: Callable[[Pipe], Coroutine[Any, Any, None]],
        report: Callable[[str], object],
        pace: Pace = PATIENT,
    ) -> None:
        self._pace = pace
        self._url = url.rstrip("/")
        self._token = token
        self._serve = serve
        self._report = report
        self._reported = ""

    async def run(self) -> NoReturn:
        """Ends only by raising `TokenRefusedError`, when the token is refused for good."""
        loop, pause = asyncio.get_running_loop(), FIRST_PAUSE_SECONDS
        while True:
            started = loop.time()
            try:
                await self._call()
                problem = "the connection ended"
            except TokenRefusedError:
                raise
            except (OSError, EOFError, ValueError, ImportError, WebSocketException, RoostError) as error:
                problem = "the connection ended" if isinstance(error, ConnectionClosed) else str(error) or "timed out"
            self._tell(f"Not connected to {self._url} ({problem.rstrip('.')}). Dialling again.")
            steady = loop.time() - started > STEADY_SECONDS
            pause = FIRST_PAUSE_SECONDS if steady else min(pause * 1.5, self._pace.longest_pause_seconds)
            await asyncio.sleep(pause * random.uniform(0.5, 1))  # so that machines do not all return at once

    def _tell(self, news: str) -> None:
        if news != self._reported:
            self._reported = news
            self._report(news)

    async def _call(self) -> None:
        async with Dial(
            "ws" + self._url.removeprefix("http") + LINK_PATH,
            compression=None,
            open_timeout=self._pace.open_seconds,
            ping_interval=self._pace.ping_seconds,
            ping_timeout=self._pace.pong_seconds,
            close_timeout=CLOSE_SECONDS,
        ) as socket:
            await socket.send(msgspec.json.encode(Auth(self._token)), text=True)
            async with asyncio.timeout(WELCOME_SECONDS):
                answer = msgspec.json.decode(await socket.recv(), type=Welcome | Refusal)
            if isinstance(answer, Refusal):
                raise (TokenRefusedError if answer.code == TokenRefusedError.code else RoostError)(answer.message)
            self._token = answer.token or self._token
            self._tell(f"Connected to {self._url} as {answer.name}.")
            pipe = MessagePipe()
            await first_of(pipe.carry(socket, socket.send), self._serve(pipe))


async def serve_this_computer(
    url: str, token: str, home: Path, environment: dict[str, str], report: Callable[[str], object]
) -> None:
    """Offer terminals, files and ports with this process's own rights, until cancelled or revoked."""
    with tempfile.TemporaryDirectory(prefix="roost-connect-") as runtime_dir:
        guest = await build_guest(PlainSpace(Children(), str(home), environment), Path(runtime_dir), capture=False)
        try:
            await Dialler(url, token, guest.serve, report).run()
        finally:
            await guest.close()
