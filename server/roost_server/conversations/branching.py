"""Going on from an earlier point of a log: in the same conversation, or in a fork. Each runs inside a transaction."""

import msgspec
from sqlalchemy import LargeBinary, cast, func, insert, literal, select

from roost_harness.text import headline
from roost_server.conversations import rewinds, turns
from roost_server.conversations.archive_shapes import NewFork
from roost_server.conversations.log import PASSAGE_COPIES, ROW_OVERHEAD_BYTES, Change
from roost_server.conversations.tables import ConversationRow, EventRow, MarkRow, PassageRow
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, LimitError, NotFoundError
from roost_vm.link.messages import agent_events as events

MAX_REWINDS = 200
QUOTED_CHARS = 80
RECENT_ENTRIES = 200


class _Spent(msgspec.Struct):
    usage: events.Usage = events.Usage()


def target(change: Change, row: ConversationRow, seq: int | None) -> events.Entry:
    """The message or the rewind to go back to just before: the one at `seq`, or else the last message."""
    if row.parent_id:
        raise ConflictError(f"This is a task agent's conversation. Use the one that started it, {row.parent_id}.")
    if seq is None:
        if not (found := change.read_back(row, row.last_seq + 1, 1, ("message",), current=True)):
            raise NotFoundError("The conversation has no message so far.")
    elif not (found := change.read(row, seq - 1, 1, ("message", "rewound"))) or found[0].seq != seq:
        raise NotFoundError(f"The conversation has no message {seq}. `roost conversation messages ID` lists them.")
    return found[0]


def require_rewindable(change: Change, row: ConversationRow) -> None:
    if any(each.turn_seq is not None for each in (row, *change.children(row))):
        raise ConflictError("A conversation cannot be rewound while its agent works or waits. Stop it first.")
    if len(row.rewinds) >= MAX_REWINDS:
        raise LimitError(f"The limit of {MAX_REWINDS} rewinds in one conversation is reached. Fork it instead.")


def messages_moved(change: Change, row: ConversationRow, to: events.Entry) -> tuple[int, int]:
    """How many messages a rewind would set aside, and how many it would bring back."""
    seqs = change.session.scalars(select(EventRow.seq).filter_by(conversation_key=row.key, kind="message")).all()
    now, then = (
        {seq for seq in seqs if not any(seq in span for span in spans)}
        for spans in map(rewinds.set_aside, (row.rewinds, [*row.rewinds, [row.last_seq + 1, to.seq - 1]]))
    )
    return len(now - then), len(then - now)


def mark_from(change: Change, row: ConversationRow, seq: int) -> MarkRow | None:
    """The files as they were at this entry. Without one, neither an agent nor a rewind has changed any since."""
    later = select(MarkRow).filter_by(conversation_key=row.key).where(MarkRow.seq >= seq)
    return change.session.scalar(later.order_by(MarkRow.seq).limit(1))


def rewind(change: Change, row: ConversationRow, to: events.Entry, files: int, undo_mark: str | None) -> None:
    """`undo_mark` has the files as they are, if some are about to change."""
    require_rewindable(change, row)
    said = to.event if isinstance(to.event, events.Message) else None
    quoted = headline(said.text, QUOTED_CHARS) if said else ""
    entry = change.append(row, events.Rewound(to.seq - 1, quoted, files, undo=not said))
    if undo_mark:
        change.session.merge(MarkRow(conversation_key=row.key, seq=entry.seq, mark=undo_mark))
    _go_on(change, row, row, to.seq - 1)


def fork(change: Change, source: ConversationRow, wanted: NewFork) -> ConversationRow:
    """Its log starts as a copy, with the same numbers, that is not announced entry by entry."""
    before = target(change, source, wanted.before)
    kept_seq = before.seq - 1 if wanted.before else source.last_seq
    if wanted.id and change.find(source.user_id, wanted.id):
        raise ConflictError(f"There is already a conversation {wanted.id!r}. Choose another id for the fork.")
    turns.require_place(change, source.user_id)
    row = ConversationRow(
        user_id=source.user_id,
        id=wanted.id or new_id(),
        machine_id=source.machine_id,
        title=headline(wanted.title or f"Fork of {source.title.removeprefix('Fork of ')}", 200),
        mode=source.mode,
        agent=source.agent,
        choices=source.choices,
        model=source.model,
        model_seq=min(source.model_seq, kept_seq),
        directory=source.directory,
        repository=source.repository,
        created_at=source.created_at,  # Its log starts then, and deleting it looks no further back for observations.
        context_limit=source.context_limit,
        size_bytes=_size_up_to(change, source, kept_seq),
        last_seq=kept_seq,
        ended_seq=kept_seq,
        recorded_seq=kept_seq,
        rewinds=[each for each in source.rewinds if each[0] <= kept_seq],
    )
    change.session.add(row)
    change.session.flush()
    change.require_room(row.user_id)  # First, since a copy keeps everyone else from the database.
    _copy(change, source, row)
    entry = change.append(row, events.Forked(source.id, source.title))
    change.touch(row)
    if later := mark_from(change, source, entry.seq):
        change.session.add(MarkRow(conversation_key=row.key, seq=entry.seq, mark=later.mark, problem=later.problem))
    _go_on(change, row, source, kept_seq)
    return row


def _size_up_to(change: Change, row: ConversationRow, seq: int) -> int:
    """As `Change.append` counted it. SQLite has `octet_length` only from 3.43."""
    on_sqlite = change.session.get_bind().dialect.name == "sqlite"
    folded = func.length(cast(PassageRow.folded, LargeBinary)) if on_sqlite else func.octet_length(PassageRow.folded)
    total = 0
    for table, size in ((EventRow, func.length(EventRow.body)), (PassageRow, folded * PASSAGE_COPIES)):
        query = select(func.sum(size + ROW_OVERHEAD_BYTES)).where(table.conversation_key == row.key, table.seq <= seq)
        total += int(change.session.scalar(query) or 0)
    return total


def _copy(change: Change, source: ConversationRow, row: ConversationRow) -> None:
    for table in (EventRow, PassageRow, MarkRow):
        columns = [each for each in table.__table__.columns if each.name not in ("conversation_key", "id")]
        kept = select(literal(row.key), *columns).where(table.conversation_key == source.key, table.seq <= row.last_seq)
        names = ["conversation_key", *(each.name for each in columns)]
        change.session.execute(insert(table).from_select(names, kept.order_by(table.seq)))
    replies = select(EventRow.body).filter_by(conversation_key=row.key).where(EventRow.kind.in_(("reply", "compacted")))
    for body in change.session.scalars(replies.execution_options(yield_per=RECENT_ENTRIES)):
        row.add_usage(msgspec.json.decode(body, type=_Spent).usage)


def _go_on(change: Change, row: ConversationRow, source: ConversationRow, kept_seq: int) -> None:
    """Make the summary that of the entries that are left."""
    if change.read(source, kept_seq, 1, ("agent_changed",)):
        change.append(row, events.AgentChanged(row.agent))  # Those end with another agent's calls and thoughts.
    queued: list[str] = []
    for entry in change.read_back(row, row.last_seq, RECENT_ENTRIES, ("message", "delivered"), current=True):
        if isinstance(event := entry.event, events.Message):
            queued.append(event.id)
        elif isinstance(event, events.Delivered):
            queued = [each for each in queued if each not in event.message_ids]
    row.queued, row.context_tokens = queued, 0
    for entry in change.read_back(row, row.last_seq + 1, 1, ("reply", "compacted", "agent_changed"), current=True):
        if isinstance(entry.event, events.Reply | events.Compacted):
            row.note_context(entry.event)
