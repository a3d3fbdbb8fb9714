"""An agent's requests for a login, each answered once by the user in the app."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from roost_server.browser.tables import VaultRequestRow
from roost_server.browser.vault.entries import Entry, Field, VaultAnswer, check_name
from roost_server.browser.vault.sites import parse_site
from roost_server.browser.vault.store import Vault
from roost_server.http.notices import Notice, Notifier
from roost_server.http.versions import require_version
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError

REQUEST_SECONDS = 3600
KEPT_SECONDS = 86_400
MAX_OPEN_REQUESTS = 10
POLL_SECONDS = 0.5


class VaultRequest(msgspec.Struct):
    id: str
    name: str
    sites: list[str]
    fields: list[Field]
    reason: str
    expires_at: float
    state: Literal["open", "saved", "declined", "expired"]
    replaces: bool
    """The vault has an entry of this name, which an answer changes."""
    drops_sites: list[str]
    """That entry's sites, if they are others. An answer then deletes all that it held."""
    version: str
    """Of that entry."""

    @property
    def place(self) -> str:
        return f"/settings/vault/{self.id}"


class Requests:
    def __init__(self, db: Database, vault: Vault, notifier: Notifier) -> None:
        self._db = db
        self._vault = vault
        self._notifier = notifier

    async def open(
        self, user_id: str, name: str, sites: Sequence[str], fields: Sequence[str], reason: str
    ) -> VaultRequest:
        sites = list(dict.fromkeys(map(parse_site, sites)))
        if any(site.startswith("*") for site in sites):
            raise RoostError("Name each site in full. Only the user can bind a secret to every name below one.")
        row = VaultRequestRow(
            user_id=user_id,
            name=check_name(name),
            sites=" ".join(sites),
            fields=" ".join(dict.fromkeys(fields)),
            reason=reason,
            expires_at=time.time() + REQUEST_SECONDS,
        )

        def add(session: Session) -> VaultRequest:
            session.execute(delete(VaultRequestRow).where(VaultRequestRow.expires_at < time.time() - KEPT_SECONDS))
            if len(self._waiting(session, user_id)) >= MAX_OPEN_REQUESTS:
                raise LimitError(f"The limit of {MAX_OPEN_REQUESTS} unanswered requests is reached.")
            session.add(row)
            return self._shown(session, row)

        request = await self._db.run(add)
        self._vault.announce(user_id)
        self._notifier.notify(user_id, Notice("Your agent asks for a login", f"For {sites[0]}", request.place))
        return request

    async def waiting(self, user_id: str) -> list[VaultRequest]:
        return await self._db.run(lambda session: self._waiting(session, user_id))

    async def find(self, user_id: str, request_id: str) -> VaultRequest:
        return await self._db.run(lambda session: self._find(session, user_id, request_id))

    async def wait(self, user_id: str, request_id: str, seconds: float) -> VaultRequest:
        """The request once it is no longer open, or as it is after `seconds`."""
        deadline = time.monotonic() + seconds
        while (request := await self.find(user_id, request_id)).state == "open" and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        return request

    async def answer(self, user_id: str, request_id: str, values: VaultAnswer | None) -> VaultRequest:
        """Save the values under the request's name and sites, or with None decline it."""
        if values and not values.given():
            raise RoostError("Fill in at least one field.")

        def close(session: Session) -> VaultRequest:
            request = self._find(session, user_id, request_id)
            if request.state != "open":
                raise ConflictError("This link was used already or has expired. Ask your agent for a new one.")
            if values:
                require_version(values.version, request.version, f"The entry {request.name}")
                # Old values are kept only for the same sites, or a request could move them to a site of its choice.
                old, blank = self._vault.find_in(session, user_id, request.name), Entry(sites=tuple(request.sites))
                base = old if old and set(old.sites) == set(blank.sites) else blank
                self._vault.put_in(session, user_id, request.name, replace(base, **values.given()))
            request.state = "saved" if values else "declined"
            session.execute(update(VaultRequestRow).filter_by(id=request_id).values(state=request.state))
            return request

        request = await self._db.run(close)
        self._vault.announce(user_id)
        return request

    def _find(self, session: Session, user_id: str, request_id: str) -> VaultRequest:
        row = session.get(VaultRequestRow, request_id)
        if not row or row.user_id != user_id:
            raise NotFoundError("You have no such request for a login.")
        return self._shown(session, row)

    def _waiting(self, session: Session, user_id: str) -> list[VaultRequest]:
        query = select(VaultRequestRow).filter_by(user_id=user_id, state="open").order_by(VaultRequestRow.expires_at)
        rows = session.scalars(query.where(VaultRequestRow.expires_at > time.time())).all()
        return [self._shown(session, row) for row in rows]

    def _shown(self, session: Session, row: VaultRequestRow) -> VaultRequest:
        expired = row.state == "open" and row.expires_at <= time.time()
        old = self._vault.find_in(session, row.user_id, row.name)
        return VaultRequest(
            id=row.id,
            name=row.name,
            sites=row.sites.split(),
            fields=msgspec.convert(row.fields.split(), list[Field]),
            reason=row.reason,
            expires_at=row.expires_at,
            state="expired" if expired else row.state,
            replaces=old is not None,
            drops_sites=list(old.sites) if old and set(old.sites) != set(row.sites.split()) else [],
            version=self._vault.version(row.user_id, old),
        )
