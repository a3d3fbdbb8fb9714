"""Changing what needs approval in a conversation, and in all that shares its mode."""

from sqlalchemy import update

from roost_server.conversations import offers
from roost_server.conversations.log import Change
from roost_server.conversations.preferences import agent_row
from roost_server.conversations.tables import ConversationRow, ScheduleRow
from roost_vm.link.messages.agent_events import Mode

WEBHOOK_CONVERSATION = "webhook"
_STRICTEST_FIRST: tuple[Mode, ...] = ("ask", "edits", "auto")


def stricter(*modes: Mode) -> Mode:
    return min(modes, key=_STRICTEST_FIRST.index)


def choose(change: Change, row: ConversationRow, mode: Mode) -> None:
    """Its task agents follow. So do the schedules and the webhook that write to it, which outlive it."""
    for each in (row, *change.children(row)):
        if each.mode != mode:
            if stricter(each.mode, mode) == mode:
                offers.forget_mode(change, each)
            # A call that waits for approval is ruled on again, under the new mode.
            each.mode, each.parked = mode, False
            change.touch(each)
    change.session.execute(update(ScheduleRow).filter_by(user_id=row.user_id, conversation_id=row.id).values(mode=mode))
    change.stale |= {(row.user_id, "/api/v1/schedules"), (row.user_id, "/api/v1/webhook")}
    if row.id == WEBHOOK_CONVERSATION:
        agent_row(change.session, row.user_id).webhook_mode = mode


def tighten(change: Change, row: ConversationRow, mode: Mode) -> None:
    """The stricter of the conversation's mode and this one holds from now on."""
    if stricter(row.mode, mode) != row.mode:
        choose(change, row, mode)
