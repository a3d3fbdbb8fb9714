"""Conversations for the API, the `agent` command and the rest of the server."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import select, tuple_, update
from sqlalchemy.orm import Session

from roost_harness.text import headline
from roost_server.conversations import modes, offers, preferences, roster, turns
from roost_server.conversations.log import PAGE_ENTRIES, Change, ConversationLog
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.shapes import ConversationChange, NewConversation, Page
from roost_server.conversations.tables import ConversationRow, ScheduleRow
from roost_server.conversations.updates import Updates, slim, view
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages.agent_chat import Conversation, Receipt
from roost_vm.link.messages.agent_events import AgentChanged, Entry, Message, Mode, Offered, Source

DEFAULT_PAGE_ENTRIES = 200


class Place(NamedTuple):
    """Where a conversation stood in the list. It stays good if that one moves or is deleted."""

    updated_at: float
    id: str


class Conversations:
    def __init__(self, log: ConversationLog, updates: Updates, settings: AgentSettings) -> None:
        self._log = log
        self._updates = updates
        self._settings = settings
        self.follow = updates.follow
        self.on_removed: list[Callable[[Session, ConversationRow], None]] = []
        """Told of each conversation that is deleted, in the transaction that deletes it."""

    def open(
        self, change: Change, user_id: str, wanted: NewConversation, machine_id: str | None = None
    ) -> ConversationRow:
        """For a caller's own transaction: the conversation with this id, made now if there is none."""
        return turns.create(
            change, user_id, wanted, preferences.read(change.session, user_id, self._settings), machine_id
        )

    async def create(self, user_id: str, wanted: NewConversation, machine_id: str | None = None) -> Conversation:
        return view(await self._log.run(lambda change: self.open(change, user_id, wanted, machine_id)))

    async def all(
        self, user_id: str, parent_id: str | None = None, limit: int | None = None, after: Place | None = None
    ) -> list[Conversation]:
        """Last active first."""
        order = (ConversationRow.updated_at, ConversationRow.id)
        query = select(ConversationRow).order_by(*(column.desc() for column in order)).limit(limit)
        if after:
            query = query.where(tuple_(*order) < tuple(after))

        def read(change: Change) -> Sequence[ConversationRow]:
            parent = change.conversation(user_id, parent_id).id if parent_id else None
            return change.session.scalars(query.filter_by(user_id=user_id, parent_id=parent)).all()

        return list(map(view, await self._log.run(read)))

    async def get(self, user_id: str, conversation_id: str) -> Conversation:
        return view(await self._log.run(lambda change: change.conversation(user_id, conversation_id)))

    async def update(self, user_id: str, conversation_id: str, wanted: ConversationChange) -> Conversation:
        def apply(change: Change) -> ConversationRow:
            row = change.conversation(user_id, conversation_id)
            row.title = headline(wanted.title or row.title, 200)
            change.touch(row)
            if wanted.mode:
                modes.choose(change, row, wanted.mode)
            if wanted.agent:
                self.hand_over(change, row, wanted.agent)
            if wanted.choices:
                offers.choose(change, row, wanted.choices)
            if wanted.model and wanted.model != row.model:
                _change_model(change, row, wanted.model)
            return row

        return view(await self._log.run(apply))

    def hand_over(self, change: Change, row: ConversationRow, agent: str) -> None:
        """Let another agent answer. The schedules and the webhook that write here follow, since they outlive it."""
        if agent == row.agent:
            return
        brought = roster.program_of(change.session, row.user_id, agent)
        if row.turn_seq is not None or row.parent_id:
            raise ConflictError("The agent cannot change while it works, nor in a task. Wait for it, or stop it.")
        change.append(row, AgentChanged(agent))
        row.model = "" if brought else preferences.read(change.session, row.user_id, self._settings).model
        row.choices = {}
        schedules = update(ScheduleRow).filter_by(user_id=row.user_id, conversation_id=row.id)
        change.session.execute(schedules.values(agent=agent))
        if row.id == modes.WEBHOOK_CONVERSATION:
            preferences.agent_row(change.session, row.user_id).webhook_agent = agent
        change.stale |= {(row.user_id, path) for path in ("/api/v1/schedules", "/api/v1/webhook", offers.path(row))}

    async def offered(self, user_id: str, conversation_id: str) -> Offered:
        return await self._log.run(lambda change: offers.view(change, change.conversation(user_id, conversation_id)))

    async def remove(self, user_id: str, conversation_id: str) -> None:
        def remove(change: Change) -> None:
            turns.remove(change, change.conversation(user_id, conversation_id))
            for row in change.removed:
                for listener in self.on_removed:
                    listener(change.session, row)

        await self._log.run(remove)

    async def send(
        self,
        user_id: str,
        text: str,
        *,
        to: str | NewConversation | None = None,
        message_id: str | None = None,
        attachments: Sequence[str] = (),
        source: Source = "user",
        mode: Mode | None = None,
        nudge: bool = False,
        machine_id: str | None = None,
    ) -> Receipt:
        """Store a message, once for each `message_id`, and return before anything wakes.

        `to` is the id of a conversation that exists, or one to make if it does not. Without it, a new one is made.
        `machine_id` is where a new one works.
        `mode` is the one that the sender saw: the stricter of that and the conversation's holds from now on.
        """
        message = Message(message_id or new_id(), text, list(attachments), source, nudge)

        def store(change: Change) -> Receipt:
            if isinstance(to, str):
                row = change.conversation(user_id, to)
            else:
                row = self.open(change, user_id, to or NewConversation(), machine_id)
            earlier_seq = row.last_seq
            receipt = turns.post(change, row, message)
            if mode and receipt.seq > earlier_seq:  # A repeat must not undo a choice made since.
                modes.tighten(change, row, mode)
            return receipt

        return await self._log.run(store)

    async def stop(self, user_id: str, conversation_id: str) -> Conversation:
        """End its turn and those of its task agents. This needs no machine."""

        def stop_all(change: Change) -> ConversationRow:
            row = change.conversation(user_id, conversation_id)
            for each in (row, *change.children(row)):
                live = self._updates.live(each.key)
                turns.stop(change, each, live.text("text"), live.text("output"))
            return row

        return view(await self._log.run(stop_all))

    async def page(
        self, user_id: str, conversation_id: str, after: int | None, before: int | None, limit: int | None
    ) -> Page:
        limit = min(limit or DEFAULT_PAGE_ENTRIES, PAGE_ENTRIES)

        def read(change: Change) -> tuple[str, list[Entry], bool]:
            row = change.conversation(user_id, conversation_id)
            if after is not None:
                entries = change.read(row, after, limit, current=True)
                return row.key, entries, bool(entries) and entries[-1].seq < row.last_seq
            entries = change.read_back(row, row.last_seq + 1 if before is None else before, limit, current=True)
            return row.key, entries, bool(entries and change.read_back(row, entries[0].seq, 1, current=True))

        key, entries, more = await self._log.run(read)
        return Page(list(map(slim, entries)), more, self._updates.live(key).whole())

    async def entry(self, user_id: str, conversation_id: str, seq: int) -> Entry:
        found = await self._log.run(
            lambda change: change.read(change.conversation(user_id, conversation_id), seq - 1, 1)
        )
        if not found or found[0].seq != seq:
            raise NotFoundError(f"The conversation has no event {seq}.")
        return found[0]


def _change_model(change: Change, row: ConversationRow, model: str) -> None:
    """Only between turns, since a model needs its own thinking before the tool calls that it goes on from."""
    preferences.check_model(model)
    if row.turn_seq is not None:
        raise ConflictError("The model cannot change while the agent works. Wait for it, or stop it.")
    for each in (row, *change.children(row)):
        if each.turn_seq is None:
            each.model, each.model_seq = model, each.last_seq
            change.touch(each)
