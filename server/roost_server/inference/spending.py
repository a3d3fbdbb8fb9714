"""Tokens used, by user, month and model, and the budgets that they count against."""

import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable

import msgspec
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from roost_server.egress.batches import Batches
from roost_server.egress.preferences import Chosen, EgressPreferences
from roost_server.egress.shapes import Budget
from roost_server.http.feed import Feed
from roost_server.http.versions import require_version, version_of
from roost_server.inference.metering import Tokens
from roost_server.inference.server_budget import ServerBudget
from roost_server.inference.shapes import ModelUsage, Payer, UsageReport
from roost_server.inference.tables import OpenRequestRow, UsageRow
from roost_server.store.base import new_id
from roost_server.store.database import Database
from roost_vm.errors import LimitError, RoostError

MAX_MODELS = 100
"""For each user and month. Further names are counted together, since a client may choose them."""
OTHER_MODELS = "(other)"


class BudgetError(RoostError):
    code = "budget_spent"
    status = 402


class _Use(msgspec.Struct, frozen=True):
    month: str
    model: str
    payer: Payer
    tokens: Tokens


class _Entry(msgspec.Struct, frozen=True):
    """A request's start, with an estimate, or its end, with what it used if it used anything."""

    request: str
    use: _Use | None
    ended: bool = True


class Spending:
    def __init__(
        self,
        db: Database,
        preferences: EgressPreferences,
        default: ServerBudget,
        feed: Feed,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db = db
        self._preferences = preferences
        self._default = default
        self._feed = feed
        self._clock = clock
        self._spent: dict[tuple[str, str], int] = {}
        self._reserved: Counter[str] = Counter()
        self.batches = Batches(db, _write)

    @property
    def month(self) -> str:
        return time.strftime("%Y-%m", time.gmtime(self._clock()))

    async def recover(self) -> None:
        """Count the requests that were open when the server died. Call this before any other is opened."""

        def count(session: Session) -> None:
            for row in session.scalars(select(OpenRequestRow)).all():
                _write(session, row.user_id, [_Entry(row.id, msgspec.json.decode(row.estimate, type=_Use))])

        await self._db.run(count)

    async def set_budget(self, user_id: str, budget: Budget | None, seen: str | None) -> None:
        default = await self._default.get()

        def put(chosen: Chosen) -> Chosen:
            require_version(seen, version_of((chosen.budget or default).tokens), "The budget")
            return msgspec.structs.replace(chosen, budget=budget)

        await self._preferences.change(user_id, put)

    async def _budget(self, chosen: Chosen) -> int | None:
        return (chosen.budget or await self._default.get()).tokens

    @contextlib.asynccontextmanager
    async def reserve(self, user_id: str, most: int) -> AsyncIterator[None]:
        """Admit a request on the server's key that may use up to `most` tokens.

        Open requests count at their most, so many at once pass the budget by no more than one would.
        """
        budget, key = await self._budget(await self._preferences.of(user_id)), (user_id, self.month)
        if key not in self._spent:
            self._spent.setdefault(key, (await self.report(*key)).spent_tokens)
        if budget is not None and self._spent[key] >= budget:
            raise BudgetError(
                f"Your budget of {budget:,} tokens for {key[1]} is spent. "
                "Ask an admin to raise it, or add a key of your own in Settings, under Model key."
            )
        if budget is not None and self._spent[key] + self._reserved[user_id] >= budget:
            raise LimitError("Your open requests may use the rest of your token budget. Try again when they are done.")
        self._reserved[user_id] += most
        try:
            yield
        finally:
            self._reserved[user_id] -= most

    def open(self, user_id: str, model: str, payer: Payer, estimate: Tokens) -> str:
        """Note a request's start. Give the id that this returns to `record` or `cancel`."""
        entry = _Entry(new_id(), _Use(self.month, model, payer, estimate), ended=False)
        self.batches.add(user_id, entry)
        return entry.request

    def cancel(self, user_id: str, request: str) -> None:
        self.batches.add(user_id, _Entry(request, None))

    def record(self, user_id: str, model: str, payer: Payer, tokens: Tokens, request: str = "") -> None:
        month = self.month
        if payer == "server" and (user_id, month) in self._spent:
            self._spent[user_id, month] += tokens.cost
        self.batches.add(user_id, _Entry(request, _Use(month, model, payer, tokens)))
        self._feed.changed(user_id, "/api/v1/usage")
        self._feed.changed_for_admins()

    async def report(self, user_id: str, month: str) -> UsageReport:
        await self.batches.flush()
        rows = await self._db.run(lambda session: _rows(session, user_id, month))
        models = [msgspec.convert(row, ModelUsage, from_attributes=True) for row in rows]
        spent = sum(
            Tokens(each.input_tokens, each.output_tokens, each.cache_write_tokens, each.cache_read_tokens).cost
            for each in models
            if each.payer == "server"
        )
        budget = await self._budget(chosen := await self._preferences.of(user_id))
        return UsageReport(user_id, month, budget, spent, models, chosen.budget is not None, version_of(budget))


def _rows(session: Session, user_id: str, month: str) -> list[UsageRow]:
    query = select(UsageRow).where(UsageRow.user_id == user_id, UsageRow.month == month)
    return list(session.scalars(query.order_by(UsageRow.model, UsageRow.payer)))


def _write(session: Session, user_id: str, entries: list[_Entry]) -> None:
    ended = {each.request for each in entries if each.ended}
    session.execute(delete(OpenRequestRow).where(OpenRequestRow.id.in_(ended)))
    session.add_all(
        OpenRequestRow(id=each.request, user_id=user_id, estimate=msgspec.json.encode(each.use).decode())
        for each in entries
        if each.request not in ended
    )
    _count(session, user_id, [each.use for each in entries if each.ended and each.use])


def _count(session: Session, user_id: str, uses: list[_Use]) -> None:
    for month in {use.month for use in uses}:
        rows = {(row.model, row.payer): row for row in _rows(session, user_id, month)}
        for use in (use for use in uses if use.month == month):
            model = use.model if (use.model, use.payer) in rows or len(rows) < MAX_MODELS else OTHER_MODELS
            if (row := rows.get((model, use.payer))) is None:
                row = rows[model, use.payer] = UsageRow(user_id=user_id, month=month, model=model, payer=use.payer)
                session.add(row)
            row.requests += 1
            row.input_tokens += use.tokens.input
            row.output_tokens += use.tokens.output
            row.cache_write_tokens += use.tokens.cache_write
            row.cache_read_tokens += use.tokens.cache_read
