"""Decides who may enter a preview, and leads their requests to the machine."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace

from roost_server.accounts.accounts import Accounts
from roost_server.http.tickets import Tickets
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.previews import pages
from roost_server.previews.cookies import MAX_COOKIES, Cookie, Jar, parse_cookies, unclaimed
from roost_server.previews.headers import Translation, comes_from, preview_cookies
from roost_server.previews.origins import Origins
from roost_server.previews.passes import PASS_SECONDS, Pass, Passes
from roost_server.previews.ports import connect
from roost_server.previews.proxy import forward, is_websocket
from roost_vm.errors import LimitError, NotFoundError, RoostError, UnauthorizedError, UnavailableError
from roost_vm.link import Link
from roost_vm.tasks import first_of

ENTRANCE = "/.roost/enter/"
MAX_REQUESTS_PER_USER = 512
MAX_SOCKETS_PER_USER = 32
HANGUP_CHECK_SECONDS = 2
MAX_FOREIGN_COOKIES = 180
"""As many as a browser keeps. Their digests must fit in the pass, which is a cookie too."""
OWNER_CHARS = 8


class Ticket(NamedTuple):
    right: Pass
    path: str


class PreviewGuard:
    def __init__(
        self, accounts: Accounts, tickets: Tickets, machines: Machines, origins: Origins, passes: Passes
    ) -> None:
        self._accounts = accounts
        self._tickets = tickets
        self._machines = machines
        self._origins = origins
        self._passes = passes
        self._open: Counter[tuple[str, bool]] = Counter()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        try:
            if request.path.startswith(ENTRANCE):
                return self._enter(request)
            right = await self._admit(request)
            if not comes_from(right.origin, request.headers):
                text = "Another site or preview led here. Only you, and this preview's own pages, may open it."
                return pages.notice(403, "Open this preview?", text, "Open it")
            return await self._serve_within_limits(request, right)
        except UnauthorizedError as error:
            return pages.notice(401, "This preview is private", str(error))
        except RoostError as error:
            status = 502 if isinstance(error, NotFoundError) else error.status
            return pages.notice(status, "The preview did not load", str(error), "Try again")

    def _enter(self, request: web.Request) -> web.Response:
        right, path = self._tickets.redeem(request.path.removeprefix(ENTRANCE), Ticket)
        if not self._origins.shows(request, right.target):
            raise UnauthorizedError("This link is for another preview. Open it again from the app.")
        if self._origins.share_cookies:
            right = replace(right, foreign=self._foreign_cookies(request))
        response = pages.onward(path)
        response.set_cookie(
            right.cookie_name,
            self._passes.seal(right),
            max_age=PASS_SECONDS,
            httponly=True,
            secure=right.secure or None,
            samesite="Lax",
        )
        return response

    def _foreign_cookies(self, request: web.Request) -> tuple[str, ...]:
        """The scripts of a preview that this browser has not entered before have set none of its cookies."""
        if earlier := next(self._passes_in(request), None):
            return earlier.foreign
        return tuple(cookie.digest for cookie in unclaimed(_cookies(request))[:MAX_FOREIGN_COOKIES])

    def _passes_in(self, request: web.Request) -> Iterator[Pass]:
        for cookie in preview_cookies(request.headers.getall("Cookie", ())):
            if (right := self._passes.open(cookie)) and self._origins.shows(request, right.target):
                yield right

    def _translation(self, request: web.Request, right: Pass) -> Translation:
        jar = None
        if self._origins.share_cookies:
            owner = self._passes.label(right.target)[-OWNER_CHARS:]
            jar = Jar(owner, _cookies(request), request.raw_path, set(right.foreign))
        return Translation(right.origin, right.target.port, jar)

    async def _admit(self, request: web.Request) -> Pass:
        for right in self._passes_in(request):
            if await self._accounts.is_active(right.device_id):
                return right
        raise UnauthorizedError("Open it from Previews in the roost app.")

    async def _serve_within_limits(self, request: web.Request, right: Pass) -> web.StreamResponse:
        kind = (right.target.user_id, is_websocket(request))
        limit, what = (MAX_SOCKETS_PER_USER, "WebSockets") if kind[1] else (MAX_REQUESTS_PER_USER, "requests")
        if self._open[kind] >= limit:
            raise LimitError(f"The limit of {limit} open {what} to your previews is reached.")
        response: web.StreamResponse = web.Response(status=499)

        async def answer() -> None:
            nonlocal response
            machine = await self._machines.of(right.target.user_id, right.target.machine_id)
            with await connect(await _link(machine, request), right.target.port) as stream:
                response = await forward(request, stream, self._translation(request, right), machine.touch)

        def cut() -> None:
            if request.transport:
                request.transport.abort()

        self._open[kind] += 1
        try:
            with self._accounts.watch(cut, right.target.user_id, right.device_id):
                await first_of(answer(), _hung_up(request))
        finally:
            self._open -= Counter([kind])
        return response


def _cookies(request: web.Request) -> list[Cookie]:
    return parse_cookies(request.headers.getall("Cookie", ()))[:MAX_COOKIES]


async def _link(machine: Machine, request: web.Request) -> Link:
    """Pages reopen WebSockets and event streams by themselves, and a forgotten tab must not keep waking a machine."""
    if not is_websocket(request) and request.headers.get("Accept") != "text/event-stream":
        return await machine.wake("a preview")
    if machine.link is None:
        raise UnavailableError("The machine is asleep. Reload the page to wake it.")
    return machine.link


async def _hung_up(request: web.Request) -> None:
    """aiohttp tells a handler only when it next writes, which for a quiet event stream may be never."""
    while request.transport is not None:
        await asyncio.sleep(HANGUP_CHECK_SECONDS)
