"""Share links: each opens one port of one machine to others, until it expires or is revoked."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from aiohttp import web
from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import User
from roost_server.http.feed import Feed
from roost_server.http.site import Site
from roost_server.http.throttle import network_of
from roost_server.previews.budget import Budget
from roost_server.previews.passes import Passes
from roost_server.previews.tables import PreviewShare
from roost_server.store.database import Database
from roost_vm.errors import ForbiddenError, LimitError, NotFoundError

MAX_SHARES_PER_USER = 32
NO_PUBLIC_LINKS = "This server has no public links, since its operator turned off preview_public_links."


class EndedError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("This link has expired or was revoked, or is not whole. Ask for a new one.")


class PreviewShares:
    def __init__(self, db: Database, feed: Feed, passes: Passes, site: Site, allows_public: bool) -> None:
        self.allows_public = allows_public
        self._site = site
        self._db = db
        self._feed = feed
        self._passes = passes
        self._budgets: defaultdict[str, Budget] = defaultdict(Budget)
        self._cuts: dict[Callable[[], None], str] = {}

    async def add(self, share: PreviewShare) -> None:
        if share.public and not self.allows_public:
            raise ForbiddenError(f"{NO_PUBLIC_LINKS} Share it with signed-in users instead.")

        def add(session: Session) -> set[str]:
            session.execute(delete(PreviewShare).where(PreviewShare.expires_at <= time.time()))
            held = session.scalar(select(func.count()).where(PreviewShare.user_id == share.user_id)) or 0
            if held >= MAX_SHARES_PER_USER:
                raise LimitError(f"The limit of {MAX_SHARES_PER_USER} links to previews is reached. Revoke one.")
            session.add(share)
            return set(session.scalars(select(PreviewShare.id)))

        live = await self._db.run(add)
        for ended in self._budgets.keys() - live:
            del self._budgets[ended]

    async def of_user(self, user_id: str) -> list[PreviewShare]:
        query = select(PreviewShare).where(PreviewShare.user_id == user_id, PreviewShare.expires_at > time.time())
        return await self._db.run(lambda session: list(session.scalars(query.order_by(PreviewShare.expires_at))))

    def budget(self, share_id: str) -> Budget:
        return self._budgets[share_id]

    def visitor(self, request: web.Request) -> str:
        """Whose part of a link's limits the request draws on."""
        return network_of(
            self._site.client_address(request.remote or "", request.headers.getall("X-Forwarded-For", ()))
        )

    async def for_token(self, request: web.Request, token: str) -> PreviewShare:
        if (share_id := self._passes.share_of(token)) is None:
            raise EndedError
        return await self.for_request(request, share_id)

    async def for_request(self, request: web.Request, share_id: str) -> PreviewShare:
        """Counts the request first, so that a flood never reaches the database."""
        self.budget(share_id).request(self.visitor(request))
        good = (PreviewShare.id == share_id, PreviewShare.expires_at > time.time(), ~User.suspended)
        share = await self._db.run(lambda session: session.scalar(select(PreviewShare).join(User).where(*good)))
        if share is None:
            raise EndedError
        if share.public and not self.allows_public:
            raise ForbiddenError(NO_PUBLIC_LINKS)
        return share

    @contextlib.contextmanager
    def watch(self, cut: Callable[[], None], share: PreviewShare) -> Iterator[None]:
        """Call `cut` if the link expires or is revoked meanwhile."""
        expiry = asyncio.get_running_loop().call_later(share.expires_at - time.time(), cut)
        self._cuts[cut] = share.id
        try:
            yield
        finally:
            expiry.cancel()
            del self._cuts[cut]

    async def revoke(self, user_id: str, share_id: str) -> None:
        if not await self._end(user_id, PreviewShare.id == share_id):
            raise NotFoundError("You have no such link. `roost preview list` shows yours.")

    async def revoke_for_machine(self, user_id: str, machine_id: str) -> None:
        await self._end(user_id, PreviewShare.machine_id == machine_id)

    async def revoke_all(self, user_id: str) -> None:
        await self._end(user_id)

    async def _end(self, user_id: str, *which: ColumnElement[bool]) -> set[str]:
        query = delete(PreviewShare).where(PreviewShare.user_id == user_id, *which).returning(PreviewShare.id)
        ended = await self._db.run(lambda session: set(session.scalars(query)))
        for cut, share_id in list(self._cuts.items()):
            if share_id in ended:
                cut()
        self._feed.changed(user_id, "/api/v1/preview-shares")
        return ended


def preview_shares_made_by(session: Session, device_id: str) -> list[Grant]:
    query = select(PreviewShare).where(PreviewShare.device_id == device_id, PreviewShare.expires_at > time.time())
    return [
        Grant(row.id, f"A {'public' if row.public else 'share'} link to port {row.port}", partial(session.delete, row))
        for row in session.scalars(query)
    ]
