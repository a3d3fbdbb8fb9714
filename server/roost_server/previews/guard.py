"""Decides who may enter a preview, and which port their request is for."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace
from yarl import URL

from roost_server.accounts.accounts import Accounts
from roost_server.http.tickets import Tickets
from roost_server.previews import pages, script
from roost_server.previews.budget import SpentError
from roost_server.previews.carrier import Carrier
from roost_server.previews.cookies import MAX_COOKIES, Cookie, Jar, parse_cookies, unclaimed
from roost_server.previews.headers import (
    OTHER_PORT,
    SHARED,
    Translation,
    comes_from,
    is_navigation,
    local_path,
    preview_cookies,
    sender_of,
)
from roost_server.previews.neighbours import Neighbours
from roost_server.previews.origins import Origins
from roost_server.previews.passes import PASS_SECONDS, Pass, Passes
from roost_server.previews.shares import EndedError, PreviewShares
from roost_server.previews.tables import PreviewShare
from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, UnauthorizedError

ENTRANCE = "/.roost/enter/"
MAX_FOREIGN_COOKIES = 180
"""As many as a browser keeps. Their digests must fit in the pass, which is a cookie too."""
OWNER_CHARS = 8


class Ticket(NamedTuple):
    right: Pass
    path: str


def entrance(tickets: Tickets, right: Pass, path: str) -> str:
    """An address that gives one browser the pass, and leads it on to `path`."""
    return right.origin + ENTRANCE + tickets.issue(right.visitor_id or right.target.user_id, Ticket(right, path))


class PreviewGuard:
    def __init__(
        self,
        accounts: Accounts,
        tickets: Tickets,
        origins: Origins,
        passes: Passes,
        shares: PreviewShares,
        neighbours: Neighbours,
        carrier: Carrier,
    ) -> None:
        self._accounts = accounts
        self._tickets = tickets
        self._origins = origins
        self._passes = passes
        self._shares = shares
        self._neighbours = neighbours
        self._carrier = carrier

    async def serve(self, request: web.Request) -> web.StreamResponse:
        try:
            if request.path.startswith(ENTRANCE):
                return self._enter(request, *self._tickets.redeem(request.path.removeprefix(ENTRANCE), Ticket))
            if request.raw_path.startswith(SHARED):
                return await self._serve_by_link(request)
            if (allowed := self._neighbours.preflight(request)) is not None:
                return allowed
            return await self._serve_by_pass(request)
        except EndedError as error:
            return pages.notice(404, "This link has ended", str(error))
        except UnauthorizedError as error:
            return pages.notice(401, "This preview is private", str(error))
        except RoostError as error:
            status = 502 if isinstance(error, NotFoundError) else error.status
            response = pages.notice(status, "The preview did not load", str(error), "Try again")
            if isinstance(error, SpentError):
                response.headers["Retry-After"] = str(error.retry_seconds)
            return response

    async def _serve_by_link(self, request: web.Request) -> web.StreamResponse:
        """The token is the whole proof, so a webhook needs no cookie. It is no host name, since those get published."""
        token, path = _split(request.raw_path, SHARED)
        share = await self._shares.for_token(request, token)
        if not (share.public and self._origins.shows(request, share.target)):
            raise EndedError
        right = Pass(share.target, "", share.origin, share_id=share.id)
        if _opens_a_tab(request):  # An app's pages expect to be at the root.
            # The owner's browser goes on with the owner's pass, so a link must not lead it to another port.
            return self._enter(request, right, "/" if path.startswith(OTHER_PORT) else path)
        if "Sec-Fetch-Site" in request.headers or sender_of(request.headers):
            right = self._in_this_browser(request, right)
        return await self._carrier.carry(request, right, share, self._translation(request, right, SHARED + token))

    async def _serve_by_pass(self, request: web.Request) -> web.StreamResponse:
        right, share = await self._admit(request)
        translation = self._translation(request, right)
        if not comes_from(right.origin, request.headers):
            if share or not (caller := self._neighbours.caller(request, right)):
                text = "Another site or preview led here. Only you, and this preview's own pages, may open it."
                return pages.notice(403, "Open this preview?", text, "Open it")
            translation = dataclasses.replace(translation, caller=caller)
        if request.path == script.PATH:
            return script.answer(right.target.port, {} if share else await self._neighbours.ports_by_origin(right))
        if request.raw_path.startswith(OTHER_PORT):
            if share:
                raise ForbiddenError(f"This link opens port {share.port} and no other.")
            return await self._serve_other_port(request, right, translation)
        if not share and (folder := translation.other_port_of_referrer(request.headers)):
            # A module or a style sheet from another port names its own files from the root.
            return pages.redirect(folder + request.raw_path)
        return await self._carrier.carry(request, right, share, translation)

    async def _serve_other_port(self, request: web.Request, right: Pass, page: Translation) -> web.StreamResponse:
        digits, path = _split(request.raw_path, OTHER_PORT)
        if not (re.fullmatch("[1-9][0-9]{0,4}", digits) and int(digits) <= 65535):
            raise RoostError("A port is a number from 1 to 65535.")
        if _opens_a_tab(request) and local_path(path):
            target = right.target._replace(port=int(digits))
            origin = await self._origins.origin(target, URL(right.origin))
            return pages.redirect(entrance(self._tickets, Pass(target, right.device_id, origin), path))
        translation = dataclasses.replace(page, port=int(digits), page_port=page.port, prefix=OTHER_PORT + digits)
        return await self._carrier.carry(request, right, None, translation)

    def _enter(self, request: web.Request, right: Pass, path: str) -> web.Response:
        if not self._origins.shows(request, right.target):
            raise UnauthorizedError("This link is for another preview. Open it again from the app.")
        response = pages.onward(path if local_path(path) else "/")
        response.set_cookie(
            right.cookie_name,
            self._passes.seal(self._in_this_browser(request, right)),
            max_age=PASS_SECONDS,
            httponly=True,
            secure=right.secure or None,
            samesite="Lax",
        )
        return response

    def _in_this_browser(self, request: web.Request, right: Pass) -> Pass:
        """The scripts of a preview that this browser has not entered before have set none of its cookies."""
        if not self._origins.share_cookies:
            return right
        if earlier := next(self._passes_in(request), None):
            return replace(right, foreign=earlier.foreign)
        return replace(right, foreign=tuple(each.digest for each in unclaimed(_cookies(request))[:MAX_FOREIGN_COOKIES]))

    def _passes_in(self, request: web.Request) -> Iterator[Pass]:
        for cookie in preview_cookies(request.headers.getall("Cookie", ())):
            if (right := self._passes.open(cookie)) and self._origins.shows(request, right.target):
                yield right

    def _translation(self, request: web.Request, right: Pass, prefix: str = "") -> Translation:
        jar = None
        if self._origins.share_cookies:
            owner = self._passes.label(right.target)[-OWNER_CHARS:]
            jar = Jar(owner, _cookies(request), request.raw_path, set(right.foreign))
        return Translation(right.origin, right.target.port, jar, prefix, reaches_other_ports=not right.share_id)

    async def _admit(self, request: web.Request) -> tuple[Pass, PreviewShare | None]:
        """The owner's own pass comes first, so that owners who have tried their link are not held to its limits."""
        for right in sorted(self._passes_in(request), key=lambda each: bool(each.share_id)):
            if right.device_id and not await self._accounts.is_active(right.device_id):
                continue
            return right, await self._shares.for_request(request, right.share_id) if right.share_id else None
        raise UnauthorizedError("Open it from Previews in the roost app, or with the whole link that you were given.")


def _cookies(request: web.Request) -> list[Cookie]:
    return parse_cookies(request.headers.getall("Cookie", ()))[:MAX_COOKIES]


def _split(target: str, folder: str) -> tuple[str, str]:
    """The name that follows `folder`, and the rest as a path of its own."""
    name = re.split("[/?]", target.removeprefix(folder), maxsplit=1)[0]
    return name, "/" + target.removeprefix(folder + name).removeprefix("/")


def _opens_a_tab(request: web.Request) -> bool:
    in_frame = request.headers.get("Sec-Fetch-Dest", "document") != "document"
    return request.method == "GET" and is_navigation(request.headers) and not in_frame
