"""The steps of a conversation's life, each inside a transaction: it is made, spoken to, and its turns end."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import delete, func, select

from roost_harness import repositories
from roost_harness.text import headline, printable, text_of
from roost_server.conversations import asking, roster
from roost_server.conversations.log import Change
from roost_server.conversations.shapes import AgentPreferences, NewConversation
from roost_server.conversations.tables import ApprovalRow, ConversationRow, EventRow
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, LimitError, RoostError, TooLargeError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_chat import Receipt

MAX_MESSAGE_BYTES = 256 * 1024
MAX_QUEUED_MESSAGES = 50
MAX_CONVERSATIONS = 10_000
MAX_OPEN_TURNS = 64
TITLE_CHARS = 80


def create(
    change: Change, user_id: str, wanted: NewConversation, defaults: AgentPreferences, machine_id: str | None = None
) -> ConversationRow:
    """Return the conversation with this id, made now if there is none."""
    if wanted.id and (row := change.find(user_id, wanted.id)):
        return row
    require_place(change, user_id)
    if not (wanted.directory + (wanted.model or "")).isprintable():
        raise RoostError("A conversation's folder and model may not have control characters in their names.")
    agent = wanted.agent or defaults.agent
    brought = roster.program_of(change.session, user_id, agent)
    row = ConversationRow(
        user_id=user_id,
        id=wanted.id or new_id(),
        machine_id=machine_id,
        title=headline(wanted.title, 200),
        mode=wanted.mode or defaults.mode,
        agent=agent,
        model=wanted.model or ("" if brought else defaults.model),
        directory=wanted.directory,
    )
    if wanted.repository:
        repository = repositories.normalize(wanted.repository)
        row.repository = msgspec.json.encode(repository)
        if row.directory == "~":
            row.directory = f"~/repos/{repositories.name_of(repository)}-{row.key[:4]}"
    change.session.add(row)
    change.session.flush()
    change.touch(row)
    return row


def require_place(change: Change, user_id: str) -> None:
    if _count(change, user_id) >= MAX_CONVERSATIONS:
        raise LimitError(f"The limit of {MAX_CONVERSATIONS:,} conversations is reached. Delete some.")


def check_text(text: str, attachments: Sequence[str] = ()) -> None:
    if not text.strip() and not attachments:
        raise RoostError("The message is empty.")
    if len(text.encode()) > MAX_MESSAGE_BYTES:
        raise TooLargeError(f"The message is over the limit of {MAX_MESSAGE_BYTES // 1024} KiB. Attach it as a file.")


def post(change: Change, row: ConversationRow, message: events.Message) -> Receipt:
    """Store a message, once, and open a turn for it unless one is open."""
    check_text(message.text, message.attachments)
    if stored := change.session.scalar(select(EventRow).filter_by(conversation_key=row.key, message_id=message.id)):
        if msgspec.json.decode(stored.body, type=events.Message) != message:
            raise ConflictError(f"The id {message.id} was already used for a different message.")
        return Receipt(row.id, message.id, stored.seq)
    change.require_room(row.user_id)
    # After failed turns, the user's own message is what gets the waiting ones delivered.
    if (row.turn_seq is not None or message.source != "user") and len(row.queued) >= MAX_QUEUED_MESSAGES:
        raise LimitError(f"The limit of {MAX_QUEUED_MESSAGES} waiting messages is reached. Wait, or stop the turn.")
    if row.turn_seq is None and _count(change, row.user_id, open_only=True) >= MAX_OPEN_TURNS:
        raise LimitError(f"The limit of {MAX_OPEN_TURNS} conversations at work is reached. Stop one first.")
    row.title = row.title or headline(message.text or message.attachments[0], TITLE_CHARS)
    entry = change.append(row, message)
    if row.turn_seq is None:
        change.append(row, events.TurnStarted())
    elif message.source == "user":
        asking.withdraw(change, row, ("question",), "The user sent a message instead of answering.")
        if not row.pending_approvals:
            change.unpark(row)
    return Receipt(row.id, message.id, entry.seq)


def end(change: Change, row: ConversationRow, ended: events.TurnEnded, final: bool = False) -> events.Entry:
    """Another turn follows for the messages that wait, unless this one is `final`."""
    asking.withdraw(change, row, ("tool", "question", "action") if ended.outcome == "stopped" else ("tool", "question"))
    # A turn that never got as far as its own messages would only end the same way again.
    more = bool(row.queued) and row.turn_delivered and not final
    if ended.outcome == "stopped" and row.queued and not more:
        # They go before the stop in the history, or the next turn would take them as still wanted.
        change.append(row, events.Delivered(row.queued))
    entry = change.append(row, msgspec.structs.replace(ended, more=more))
    if more:
        change.append(row, events.TurnStarted())
    elif row.parent_id and (parent := change.find(row.user_id, row.parent_id)) and not parent.pending_approvals:
        change.unpark(parent)
    return entry


def stop(change: Change, row: ConversationRow, said: str = "", printed: str = "", halted: str = "") -> None:
    """End the open turn, keeping what had been `said` and `printed` live.

    `halted` says why the machine is to stay down. Then nothing wakes it: no next turn, and no killing of a command.
    """
    if row.turn_seq is None:
        return
    why = halted or "Stopped by the user."
    change.stopped.append((row, (row.running_command or row.agent != events.OWN_AGENT) and not halted))
    if row.running_call:
        output = f"{printed.rstrip()}\n[{why}]".lstrip("\n")
        change.append(row, events.ToolFinished(row.running_call, "stopped", output))
    ended = events.TurnEnded("stopped", why, said, cause="halted" if halted else "")
    end(change, row, ended, final=bool(halted or row.parent_id))


def at_work(change: Change, user_id: str) -> Sequence[ConversationRow]:
    """Those with an open turn."""
    query = select(ConversationRow).filter_by(user_id=user_id).where(ConversationRow.turn_seq.is_not(None))
    return change.session.scalars(query).all()


def remove(change: Change, row: ConversationRow) -> None:
    for each in (*change.children(row), row):
        stop(change, each)
        asking.withdraw(change, each, ("tool", "question", "action", "host"))
        change.session.flush()
        change.session.execute(delete(ApprovalRow).filter_by(user_id=each.user_id, conversation_id=each.id))
        change.session.delete(each)
        change.conversations.pop(each.key, None)
        change.removed.append(each)


def last_answer(change: Change, row: ConversationRow) -> str:
    """What the model said last in the latest turn that has ended, or why that turn failed."""
    found = change.read_back(row, row.ended_seq + 1, 2, ("turn_started", "reply", "turn_ended"))
    texts = (
        text_of(event.content) if isinstance(event, events.Reply) else event.detail
        for entry in found
        if isinstance(event := entry.event, events.Reply | events.TurnEnded)
    )
    return printable("\n\n".join(text for text in texts if text))


def _count(change: Change, user_id: str, open_only: bool = False) -> int:
    query = select(func.count(ConversationRow.key)).where(ConversationRow.user_id == user_id)
    return change.session.scalar(query.where(ConversationRow.turn_seq.is_not(None)) if open_only else query) or 0
