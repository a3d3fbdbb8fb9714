"""The append-only conversation log: transactions on it, and telling listeners what each one committed."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
import sqlalchemy
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from roost_server.conversations import passages, rewinds
from roost_server.conversations.tables import ApprovalRow, ConversationRow, EventRow, PassageRow, RuleRow, ScheduleRow
from roost_server.store.database import Database
from roost_vm.errors import NotFoundError, TooLargeError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_events import Entry, Event

log = logging.getLogger(__name__)
T = TypeVar("T")
Owned = TypeVar("Owned", ApprovalRow, RuleRow, ScheduleRow)

PAGE_ENTRIES = 500
PAGE_BYTES = 2 << 20
"""A page ends with the entry that takes it past this."""
ROW_OVERHEAD_BYTES = 200
PASSAGE_COPIES = 2
"""What a passage counts for: itself, and as much again for its share of the search index."""
_decode_event = msgspec.json.Decoder(Event).decode


class Change:
    """One transaction, and what it did."""

    def __init__(self, session: Session, limit_bytes: int) -> None:
        self.session = session
        self.entries: list[tuple[ConversationRow, Entry]] = []
        self.conversations: dict[str, ConversationRow] = {}
        """Those that are new, or changed in more than the length of their log."""
        self.stopped: list[tuple[ConversationRow, bool]] = []
        """Those whose turn was stopped, each with whether a command, or an agent's program, was running."""
        self.removed: list[ConversationRow] = []
        self.approvals: list[ApprovalRow] = []
        self.stale: set[tuple[str, str]] = set()
        """Users' ids, each with a path of the API whose answer has changed."""
        self._limit_bytes = limit_bytes

    def find(self, user_id: str, conversation_id: str) -> ConversationRow | None:
        if not conversation_id.isprintable():
            return None
        return self.session.scalar(select(ConversationRow).filter_by(user_id=user_id, id=conversation_id))

    def conversation(self, user_id: str, conversation_id: str) -> ConversationRow:
        if not (row := self.find(user_id, conversation_id)):
            raise NotFoundError(f"There is no conversation {conversation_id[:64]!r}.")
        return row

    def own(self, table: type[Owned], user_id: str, row_id: str, what: str) -> Owned:
        """Another user's row is as good as unknown."""
        row = self.session.get(table, row_id) if row_id.isalnum() else None
        if not row or row.user_id != user_id:
            raise NotFoundError(f"There is no such {what}.")
        return row

    def children(self, row: ConversationRow) -> list[ConversationRow]:
        return list(self.session.scalars(select(ConversationRow).filter_by(user_id=row.user_id, parent_id=row.id)))

    def touch(self, row: ConversationRow) -> None:
        self.conversations[row.key] = row

    def unpark(self, row: ConversationRow) -> None:
        if row.parked:
            row.parked = False
            self.touch(row)

    def require_room(self, user_id: str) -> None:
        used = self.session.scalar(select(func.sum(ConversationRow.size_bytes)).filter_by(user_id=user_id)) or 0
        if used >= self._limit_bytes:
            raise TooLargeError(f"Your conversations fill the limit of {self._limit_bytes >> 20} MiB. Delete some.")

    def append(self, row: ConversationRow, event: Event) -> Entry:
        body = msgspec.json.encode(event)
        row.last_seq += 1
        row.updated_at = time.time()
        row.size_bytes += len(body) + ROW_OVERHEAD_BYTES
        entry = Entry(row.last_seq, row.updated_at, event)
        kind, message_id = str(event.__struct_config__.tag), event.id if isinstance(event, events.Message) else None
        self.session.add(
            EventRow(conversation_key=row.key, seq=entry.seq, at=entry.at, kind=kind, message_id=message_id, body=body)
        )
        if folded := passages.fold(passages.words_of(event)):
            self.session.add(PassageRow(user_id=row.user_id, conversation_key=row.key, seq=entry.seq, folded=folded))
            row.size_bytes += PASSAGE_COPIES * len(folded.encode()) + ROW_OVERHEAD_BYTES
        self.entries.append((row, entry))
        if _sum_up(row, entry):
            self.touch(row)
        return entry

    def read(
        self,
        row: ConversationRow,
        after: int,
        limit: int = PAGE_ENTRIES,
        kinds: Iterable[str] = (),
        current: bool = False,
    ) -> list[Entry]:
        """`current` leaves out the entries that rewinds have set aside."""
        wanted = _wanted(row, kinds, current)
        return self._page(row, limit, EventRow.seq.asc(), EventRow.seq > after, *wanted)

    def read_back(
        self, row: ConversationRow, before: int, limit: int, kinds: Iterable[str] = (), current: bool = False
    ) -> list[Entry]:
        wanted = _wanted(row, kinds, current)
        return self._page(row, limit, EventRow.seq.desc(), EventRow.seq < before, *wanted)[::-1]

    def _page(
        self,
        row: ConversationRow,
        limit: int,
        order: sqlalchemy.UnaryExpression[int],
        *where: sqlalchemy.ColumnElement[bool],
    ) -> list[Entry]:
        where = (EventRow.conversation_key == row.key, *where)
        count = size = 0
        lengths = select(func.length(EventRow.body)).where(*where).order_by(order).limit(limit)
        for length in self.session.scalars(lengths).all():
            count, size = count + 1, size + length
            if size > PAGE_BYTES:
                break
        query = select(EventRow.seq, EventRow.at, EventRow.body).where(*where).order_by(order).limit(count)
        return [Entry(seq, at, _decode_event(body)) for seq, at, body in self.session.execute(query)] if count else []


def _wanted(row: ConversationRow, kinds: Iterable[str], current: bool) -> list[sqlalchemy.ColumnElement[bool]]:
    aside = rewinds.set_aside(row.rewinds) if current else []
    of_kinds = [EventRow.kind.in_(kinds)] if kinds else []
    return [*of_kinds, *(~EventRow.seq.between(span.start, span.stop - 1) for span in aside)]


def _sum_up(row: ConversationRow, entry: Entry) -> bool:
    """Bring the row's summary up to date, and say whether clients should hear of it."""
    match event := entry.event:
        case events.Message():
            row.queued = [*row.queued, event.id]
        case events.TurnStarted():
            row.turn_seq, row.turn_delivered, row.stranded = entry.seq, False, False
        case events.Delivered():
            left = [each for each in row.queued if each not in event.message_ids]
            row.queued, row.turn_delivered = left, row.turn_delivered or left != row.queued
            return False
        case events.Reply() | events.Compacted():
            row.add_usage(event.usage)
            row.note_context(event)
        case events.Rewound():
            row.rewinds = [*row.rewinds, [entry.seq, event.kept_seq]]
            row.session_id, row.outcome, row.stranded = None, None, False
        case events.ToolStarted():
            row.running_call, row.running_command = event.call_id.replace("\0", ""), event.name == "bash"
            return False
        case events.ToolFinished():
            row.running_call, row.running_command = None, False
            return False
        case events.SessionOpened():
            row.session_id = event.session_id.replace("\0", "")
            return False
        case events.ContextUsed():
            row.context_tokens, row.context_limit = event.tokens, event.limit
        case events.AgentChanged():
            row.agent, row.session_id, row.context_tokens, row.context_limit = event.agent, None, 0, 0
        case events.Asked():
            row.pending_approvals += 1
        case events.Answered():
            row.pending_approvals -= 1
        case events.TurnEnded():
            row.turn_seq, row.ended_seq, row.outcome = None, entry.seq, event.outcome
            row.parked, row.running_call, row.running_command = False, None, False
        case _:
            return False
    return True


class ConversationLog:
    def __init__(self, db: Database, limit_bytes: int) -> None:
        self.listeners: list[Callable[[Change], None]] = []
        """Called on the event loop after each commit, in order, even if its caller was cancelled. Must not block."""
        self._db = db
        self._limit_bytes = limit_bytes

    async def run(self, work: Callable[[Change], T]) -> T:
        loop = asyncio.get_running_loop()

        def transact(session: Session) -> T:
            change = Change(session, self._limit_bytes)
            result = work(change)
            if change.entries or change.conversations or change.removed or change.approvals or change.stale:
                sqlalchemy.event.listen(
                    session, "after_commit", lambda _: loop.call_soon_threadsafe(self._tell, change)
                )
            return result

        return await self._db.run(transact)

    def _tell(self, change: Change) -> None:
        for listener in self.listeners:
            try:
                listener(change)
            except Exception:
                log.exception("A listener to the conversation log failed")
