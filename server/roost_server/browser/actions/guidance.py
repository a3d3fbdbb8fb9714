"""What is known of a site: the operator's notes, and what worked or was blocked there on each profile."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from roost_harness.text import headline
from roost_server.browser.tables import BrowserProfileRow, BrowserVisitRow, Outcome
from roost_server.browser.vault.sites import bare, parse_site
from roost_server.egress.names import parse_authority
from roost_server.store.database import Database
from roost_server.tools.actions import Options, about, action
from roost_server.tools.context import Context
from roost_server.tools.masking import Masks
from roost_vm.decoding import decode
from roost_vm.errors import NotFoundError

MAX_NOTE_BYTES = 16_000
MAX_RECORDS_PER_SITE = 10
MAX_RECORDS_PER_USER = 5000
BLOCKING_STATUSES = (403, 429, 451)

SiteName = Annotated[str, about("A host, or the address of a page on it.", max_length=8000)]


class Search(Options):
    site: SiteName
    profile: Annotated[str, about("The profile that you mean to use.", max_length=64)] = "default"


class Report(Search, kw_only=True):
    outcome: Annotated[Literal["worked", "blocked"], about("How it went.")]
    note: Annotated[str, about("What the next agent should know.", max_length=1000)] = ""


class Record(Struct):
    profile: str
    outcome: Outcome
    note: str
    at: datetime


class Advice(Struct):
    site: str
    status: Outcome | Literal["unknown"]
    """On the profile that was asked about. `loaded` says only that a page came, which may have been a challenge."""
    operator_notes: list[str]
    records: list[Record]


class Guidance:
    """What is known of a site. Search before you navigate, and record how it went afterwards.

    `unknown` means that there is no record, not that the site works.
    """

    def __init__(self, db: Database, folder: Path, masks: Masks) -> None:
        self._db = db
        self._folder = folder
        self._masks = masks

    @action()
    async def search(self, context: Context, options: Search) -> Advice:
        """The operator's notes on a site, and what happened there before on each profile, newest first."""
        return await self.advice(context.user_id, options.profile, site_of(options.site))

    @action()
    async def record(self, context: Context, options: Report) -> Advice:
        """Record that a site worked or blocked you on a profile."""
        site, note = site_of(options.site), await self._masks.apply(context.user_id, options.note)
        await self._add(context.user_id, options.profile, site, options.outcome, headline(note, 1000), automatic=False)
        return await self.advice(context.user_id, options.profile, site)

    async def advice(self, user_id: str, profile: str, site: str) -> Advice:
        query = (
            select(BrowserVisitRow).filter_by(user_id=user_id, site=site).order_by(BrowserVisitRow.recorded_at.desc())
        )
        rows = await self._db.run(lambda session: session.scalars(query).all())
        own = [row.outcome for row in rows if row.profile == profile]
        told = [outcome for outcome in own if outcome != "loaded"] or own
        records = [
            Record(row.profile, row.outcome, row.note, datetime.fromtimestamp(int(row.recorded_at), UTC))
            for row in rows[: 2 * MAX_RECORDS_PER_SITE]
        ]
        return Advice(site, told[0] if told else "unknown", await asyncio.to_thread(self._notes, site), records)

    async def note_visit(self, user_id: str, profile: str, site: str, status: int) -> None:
        """Keep how the site last answered a navigation, unless that says nothing about being let in."""
        if status < 400 or status in BLOCKING_STATUSES:
            outcome: Outcome = "loaded" if status < 400 else "blocked"
            await self._add(user_id, profile, site, outcome, f"The site answered HTTP {status}.", automatic=True)

    async def _add(self, user_id: str, profile: str, site: str, outcome: Outcome, note: str, automatic: bool) -> None:
        row = BrowserVisitRow(
            user_id=user_id, profile=profile, site=site, outcome=outcome, note=note, automatic=automatic
        )
        own = select(BrowserVisitRow.id).filter_by(user_id=user_id).order_by(BrowserVisitRow.recorded_at.desc())
        alike = own.filter_by(profile=profile, site=site, automatic=automatic)

        def add(session: Session) -> None:
            if not session.get(BrowserProfileRow, (user_id, profile)):
                raise NotFoundError(f"There is no profile {headline(profile, 80)!r}. See `tools browser profiles`.")
            session.add(row)
            session.flush()
            for old in (alike.offset(1 if automatic else MAX_RECORDS_PER_SITE), own.offset(MAX_RECORDS_PER_USER)):
                session.execute(delete(BrowserVisitRow).where(BrowserVisitRow.id.in_(old)))

        await self._db.run(add)

    def _notes(self, site: str) -> list[str]:
        """Those for the site, and for each name above it. They are read each time, so that an edit needs no restart."""
        labels = site.split(".")
        names = [f"www.{site}", *(".".join(labels[start:]) for start in range(len(labels) - 1))]
        paths = {path.stem.lower(): path for path in self._folder.glob("*.md")}
        return [_read(paths[name]) for name in names if name in paths]


def site_of(text: str) -> str:
    return bare(parse_authority(parse_site(text))[0].removeprefix("*."))


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_NOTE_BYTES)
    except OSError as error:
        return f"The operator's note {path.name} cannot be read: {error.strerror}."
    return "\n".join(decode(data).strip().splitlines())
