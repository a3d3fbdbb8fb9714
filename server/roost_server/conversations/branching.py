"""Going on from an earlier point of a log, as a rewind and a fork do. Each function runs inside a transaction."""

from sqlalchemy import select

from roost_harness.text import headline
from roost_server.conversations import rewinds
from roost_server.conversations.log import Change
from roost_server.conversations.tables import ConversationRow, EventRow, MarkRow
from roost_vm.errors import ConflictError, LimitError, NotFoundError
from roost_vm.link.messages import agent_events as events

MAX_REWINDS = 200
QUOTED_CHARS = 80
RECENT_ENTRIES = 200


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
    go_on(change, row, row, to.seq - 1)


def go_on(change: Change, row: ConversationRow, source: ConversationRow, kept_seq: int) -> None:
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
