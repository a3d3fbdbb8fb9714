"""Forking a conversation. Its log is copied a page at a time, so that everyone else gets their turn at the database.

Until the copy is whole it belongs to a draft: a row that counts against the user's limits, and that nothing shows.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, LargeBinary, cast, delete, func, insert, literal, select

from roost_harness.text import headline
from roost_server.conversations import branching, turns
from roost_server.conversations.archive_shapes import NewFork
from roost_server.conversations.log import PAGE_ENTRIES, PASSAGE_COPIES, ROW_OVERHEAD_BYTES, Change, ConversationLog
from roost_server.conversations.tables import DRAFT, ConversationRow, EventRow, MarkRow, PassageRow
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages import agent_events as events

PAGE_BYTES = 256 << 10
"""A page ends with the row that takes it past this. Indexing passages is what takes the time."""
_ORDER = {EventRow: EventRow.seq, PassageRow: PassageRow.id}


class _Spent(msgspec.Struct):
    usage: events.Usage = events.Usage()


class _Point(NamedTuple):
    """What is copied: a log never changes up to there."""

    source_key: str
    kept_seq: int


class _Page(NamedTuple):
    table: type[EventRow | PassageRow]
    first: int
    last: int
    """Both by the table's `_ORDER`."""
    size_bytes: int


async def fork(log: ConversationLog, user_id: str, source_id: str, wanted: NewFork) -> ConversationRow:
    """Its log starts as a copy, with the same numbers, that is not announced entry by entry."""
    point = await log.run(lambda change: _find(change, user_id, source_id, wanted))
    pages: list[_Page] = []
    for table in (EventRow, PassageRow):
        after = 0
        while page := await log.run(functools.partial(_measure, point, table, after)):
            pages.append(page)
            after = page.last
    key = new_id()
    try:
        await log.run(lambda change: _begin(change, point, key, sum(page.size_bytes for page in pages), wanted))
        for page in pages:
            await log.run(functools.partial(_copy, point, page, key))
        return await log.run(lambda change: _finish(change, point, key, wanted))
    except BaseException:
        await log.run(_dropping(ConversationRow.key == key))
        raise


async def drop_drafts(log: ConversationLog) -> None:
    """At a start, those that a crash left or a backup caught."""
    await log.run(_dropping())


def _dropping(*where: ColumnElement[bool]) -> Callable[[Change], object]:
    return lambda change: change.session.execute(delete(ConversationRow).filter_by(parent_id=DRAFT).where(*where))


def _find(change: Change, user_id: str, source_id: str, wanted: NewFork) -> _Point:
    source = change.conversation(user_id, source_id)
    before = branching.target(change, source, wanted.before)
    _require_free_id(change, user_id, wanted)
    return _Point(source.key, before.seq - 1 if wanted.before else source.last_seq)


def _require_free_id(change: Change, user_id: str, wanted: NewFork) -> None:
    if wanted.id and change.find(user_id, wanted.id):
        raise ConflictError(f"There is already a conversation {wanted.id!r}. Choose another id for the fork.")


def _source(change: Change, point: _Point) -> ConversationRow:
    if not (source := change.session.get(ConversationRow, point.source_key)):
        raise NotFoundError("The conversation was deleted while it was being forked.")
    return source


def _kept(table: type[EventRow | PassageRow | MarkRow], point: _Point) -> ColumnElement[bool]:
    return (table.conversation_key == point.source_key) & (table.seq <= point.kept_seq)


def _measure(point: _Point, table: type[EventRow | PassageRow], after: int, change: Change) -> _Page | None:
    """The next page, with its size as `Change.append` counted it. SQLite has `octet_length` only from 3.43."""
    on_sqlite = change.session.get_bind().dialect.name == "sqlite"
    folded = func.length(cast(PassageRow.folded, LargeBinary)) if on_sqlite else func.octet_length(PassageRow.folded)
    order, length = _ORDER[table], func.length(EventRow.body) if table is EventRow else folded * PASSAGE_COPIES
    query = select(order, length).where(_kept(table, point), order > after).order_by(order).limit(PAGE_ENTRIES)
    last = size = 0
    with change.session.execute(query) as rows:
        for number, each in rows:
            last, size = number, size + each + ROW_OVERHEAD_BYTES
            if size > PAGE_BYTES:
                break
    return _Page(table, after + 1, last, size) if last else None


def _begin(change: Change, point: _Point, key: str, size_bytes: int, wanted: NewFork) -> None:
    source = _source(change, point)
    turns.require_place(change, source.user_id)
    draft = ConversationRow(
        key=key,
        user_id=source.user_id,
        id=f"{DRAFT}{key}",
        parent_id=DRAFT,
        title=headline(wanted.title or f"Fork of {source.title.removeprefix('Fork of ')}", 200),
        mode=source.mode,
        model=source.model,
        directory=source.directory,
        repository=source.repository,
        created_at=source.created_at,  # Its log starts then, and deleting it looks no further back for observations.
        size_bytes=size_bytes,
    )
    change.session.add(draft)
    change.session.flush()
    change.require_room(draft.user_id)


def _copy(point: _Point, page: _Page, key: str, change: Change) -> None:
    _source(change, point)
    _copy_rows(change, page.table, point, key, _ORDER[page.table].between(page.first, page.last))
    if page.table is EventRow:
        draft = change.session.get_one(ConversationRow, key)
        bodies = select(EventRow.body).filter_by(conversation_key=key).where(EventRow.seq >= page.first)
        for body in change.session.scalars(bodies.where(EventRow.kind.in_(("reply", "compacted")))).all():
            draft.add_usage(msgspec.json.decode(body, type=_Spent).usage)


def _copy_rows(
    change: Change, table: type[EventRow | PassageRow | MarkRow], point: _Point, key: str, *where: ColumnElement[bool]
) -> None:
    columns = [each for each in table.__table__.columns if each.name not in ("conversation_key", "id")]
    rows = select(literal(key), *columns).where(_kept(table, point), *where).order_by(table.seq)
    change.session.execute(insert(table).from_select(["conversation_key", *(each.name for each in columns)], rows))


def _finish(change: Change, point: _Point, key: str, wanted: NewFork) -> ConversationRow:
    """What can change in the source is taken only now."""
    source, row, kept_seq = _source(change, point), change.session.get_one(ConversationRow, key), point.kept_seq
    _require_free_id(change, row.user_id, wanted)
    row.id, row.parent_id = wanted.id or new_id(), None
    row.machine_id, row.mode, row.agent, row.choices = source.machine_id, source.mode, source.agent, source.choices
    row.model, row.model_seq, row.context_limit = source.model, min(source.model_seq, kept_seq), source.context_limit
    row.last_seq = row.ended_seq = row.recorded_seq = kept_seq
    row.rewinds = [each for each in source.rewinds if each[0] <= kept_seq]
    _copy_rows(change, MarkRow, point, key)
    entry = change.append(row, events.Forked(source.id, source.title))
    change.touch(row)
    if later := branching.mark_from(change, source, entry.seq):
        change.session.add(MarkRow(conversation_key=key, seq=entry.seq, mark=later.mark, problem=later.problem))
    branching.go_on(change, row, source, kept_seq)
    return row
