"""Leads an admitted request to its machine within the limits, and cuts it when its right ends."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Iterator

from aiohttp import web

from roost_server.accounts.accounts import Accounts
from roost_server.allowance import Allowance
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.previews.budget import VISITORS_PART, Budget
from roost_server.previews.headers import Translation
from roost_server.previews.passes import Pass
from roost_server.previews.ports import connect
from roost_server.previews.proxy import forward, is_websocket
from roost_server.previews.shares import PreviewShares
from roost_server.previews.tables import PreviewShare
from roost_vm.errors import LimitError, RoostError, UnavailableError
from roost_vm.link import Link, Stream
from roost_vm.tasks import first_of

MAX_REQUESTS_PER_USER = 512
MAX_SOCKETS_PER_USER = 32
MAX_CONNECTIONS_PER_LINK = 256
MAX_VISITORS_PER_USER = 512
"""Connections on all of a user's links. With the user's own, they leave half of a machine's streams free."""
HANGUP_CHECK_SECONDS = 2


class Carrier:
    def __init__(self, accounts: Accounts, machines: Machines, shares: PreviewShares) -> None:
        self._accounts = accounts
        self._machines = machines
        self._shares = shares
        self._requests = Allowance(MAX_REQUESTS_PER_USER, "open requests to your previews")
        self._sockets = Allowance(MAX_SOCKETS_PER_USER, "open WebSockets to your previews")
        self._on_link = Allowance(MAX_CONNECTIONS_PER_LINK, "open connections on one link")
        self._of_visitor = Allowance(
            math.ceil(MAX_CONNECTIONS_PER_LINK * VISITORS_PART), "open connections on one link from one address"
        )
        self._visitors = Allowance(MAX_VISITORS_PER_USER, "open connections on one user's links")
        self._waking: Counter[str] = Counter()

    async def carry(
        self, request: web.Request, right: Pass, share: PreviewShare | None, translation: Translation
    ) -> web.StreamResponse:
        response: web.StreamResponse = web.Response(status=499)

        async def answer() -> None:
            nonlocal response
            machine = await self._machines.of(right.target.user_id, right.target.machine_id)
            with await connect(await self._link(machine, request, share), translation.port) as stream:
                shares = self._shares
                channel = _Metered(stream, shares.budget(share.id), shares.visitor(request)) if share else stream
                response = await forward(request, channel, translation, machine.touch)

        with self._place(request, right, share):
            await first_of(answer(), _hung_up(request))
        return response

    @contextlib.contextmanager
    def _place(self, request: web.Request, right: Pass, share: PreviewShare | None) -> Iterator[None]:
        def cut() -> None:
            if request.transport:
                request.transport.abort()

        owner = right.target.user_id
        with contextlib.ExitStack() as held:
            if share:
                held.enter_context(self._of_visitor.take(f"{share.id} {self._shares.visitor(request)}"))
                held.enter_context(self._on_link.take(share.id))
                held.enter_context(self._visitors.take(owner))
                held.enter_context(self._shares.watch(cut, share))
            else:
                held.enter_context((self._sockets if is_websocket(request) else self._requests).take(owner))
            ids = filter(None, (owner, right.device_id, right.share_id, right.visitor_id))
            held.enter_context(self._accounts.watch(cut, *ids))
            yield

    async def _link(self, machine: Machine, request: web.Request, share: PreviewShare | None) -> Link:
        # Pages reopen WebSockets and event streams by themselves, and a forgotten tab must not keep waking a machine.
        if is_websocket(request) or request.headers.get("Accept") == "text/event-stream":
            if machine.link is None:
                raise UnavailableError("The machine is asleep. Reload the page to wake it.")
            return machine.link
        if share is None:
            return await machine.wake("a preview")
        # Asking an awake machine to wake would restart the ceiling on its time unattended.
        return machine.link or await self._wake_for_visitor(machine, share)

    async def _wake_for_visitor(self, machine: Machine, share: PreviewShare) -> Link:
        if not self._waking[share.id]:  # The requests that wait for one wake count once.
            self._shares.budget(share.id).wake()
        self._waking[share.id] += 1
        try:
            return await machine.wake("a shared preview")
        except RoostError:  # The reason can tell of the host, and is for the owner.
            raise UnavailableError("The machine did not wake. Try again later, or tell its owner.") from None
        finally:
            self._waking -= Counter([share.id])


class _Metered:
    """A stream whose bytes, both ways, count against a link's budget."""

    def __init__(self, stream: Stream, budget: Budget, visitor: str) -> None:
        self._visitor = visitor
        self._stream = stream
        self._budget = budget
        self._spent: LimitError | None = None

    async def read(self, size: int, /) -> bytes:
        data = await self._stream.read(size)
        await self._count(data)
        return data

    async def write(self, data: bytes, /) -> None:
        await self._count(data)
        await self._stream.write(data)

    def reset(self, error: RoostError | None, /) -> None:
        self._stream.reset(error)

    async def _count(self, data: bytes) -> None:
        if self._spent:  # Or an answer that was cut would seem to have ended.
            raise self._spent
        try:
            seconds = self._budget.transfer(self._visitor, len(data)) if data else 0
        except LimitError as error:
            self._spent = error
            self.reset(error)
            raise
        await asyncio.sleep(seconds)


async def _hung_up(request: web.Request) -> None:
    """aiohttp tells a handler only when it next writes, which for a quiet event stream may be never."""
    while request.transport is not None:
        await asyncio.sleep(HANGUP_CHECK_SECONDS)
