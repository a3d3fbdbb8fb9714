"""What came of a schedule's last message, read from its conversation's log."""

from sqlalchemy import func, select

from roost_harness.text import headline, text_of
from roost_server.agent.shapes import ScheduleResult
from roost_server.conversations.log import Change
from roost_server.conversations.tables import ConversationRow, EventRow, ScheduleRow
from roost_vm.link.messages.agent_events import Delivered, Message, Reply, TurnEnded

SUMMARY_CHARS = 300


def last_result(change: Change, row: ScheduleRow) -> ScheduleResult | None:
    """None before the first run, and once the conversation is deleted."""
    if row.refusal and row.last_at:
        return ScheduleResult("not_sent", row.last_at, row.refusal)
    if not (row.conversation_id and (conversation := change.find(row.user_id, row.conversation_id))):
        return None
    sent = select(func.max(EventRow.seq)).filter_by(conversation_key=conversation.key)
    if not (seq := change.session.scalar(sent.where(EventRow.message_id.startswith(f"{row.id}-")))):
        return None
    (entry,) = change.read(conversation, seq - 1, 1)
    assert isinstance(entry.event, Message)
    if not (ended_seq := _end_of(change, conversation, entry.event, seq)):
        waiting = conversation.pending_approvals or conversation.task_approvals
        return ScheduleResult("waiting" if waiting else "working", entry.at)
    *before, last = change.read_back(conversation, ended_seq + 1, 2, ("turn_started", "reply", "turn_ended"))
    assert isinstance(last.event, TurnEnded)
    said = "".join(text_of(each.event.content) for each in before if isinstance(each.event, Reply))
    return ScheduleResult(last.event.outcome, last.at, headline(last.event.detail or said, SUMMARY_CHARS))


def _end_of(change: Change, conversation: ConversationRow, message: Message, seq: int) -> int | None:
    """Where the turn that took the message ended. One that no turn has taken shares the fate of the last."""
    if message.id in conversation.queued:
        return conversation.ended_seq if conversation.turn_seq is None else None
    delivered = False
    while entries := change.read(conversation, seq, 20, ("delivered", "turn_ended")):
        for entry in entries:
            if isinstance(entry.event, Delivered):
                delivered = delivered or message.id in entry.event.message_ids
            elif delivered:
                return entry.seq
        seq = entries[-1].seq
    return conversation.ended_seq if conversation.turn_seq is None else None
