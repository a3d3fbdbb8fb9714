"""Raising and settling approvals, each inside a transaction."""

import hashlib
import time
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import msgspec
from sqlalchemy import delete, func, select

from roost_harness.text import headline, printable
from roost_server.conversations import rules
from roost_server.conversations.log import Change
from roost_server.conversations.tables import ApprovalRow, ConversationRow, RuleRow
from roost_vm.errors import LimitError, TooLargeError
from roost_vm.link.messages.agent_chat import Approval, ApprovalKind
from roost_vm.link.messages.agent_events import Answered, Asked
from roost_vm.link.messages.agent_workspace import FileChange

MAX_PENDING = 100
MAX_ARGUMENT_BYTES = 512 * 1024
MAX_TITLE_CHARS = 4000
MAX_RULES = 500
KEPT_DECIDED = 500
BY_RULE = "One of your rules now allows this."

Settled: TypeAlias = Literal["allowed", "denied", "withdrawn"]


class Ask(msgspec.Struct, frozen=True):
    kind: ApprovalKind
    subject: str
    """The tool, host or action. Rules are kept by kind and subject."""
    title: str
    arguments: dict[str, Any] = {}
    options: list[str] = []
    """A question's answers, or an action's further ways to be allowed. The one chosen is the decision's `answer`."""
    rule: str | None = None
    """The pattern to offer as "always", usually `*`. With none, it is not offered."""
    conversation_id: str | None = None
    call_id: str | None = None
    change: FileChange | None = None

    def digest(self, scope: str = "") -> str:
        asked = (scope, self.kind, self.subject, self.arguments, self.conversation_id)
        return hashlib.sha256(msgspec.json.encode(asked, order="sorted")).hexdigest()


def raise_approval(change: Change, user_id: str, ask: Ask, digest: str) -> ApprovalRow:
    arguments = msgspec.json.encode(ask.arguments)
    if len(arguments) > MAX_ARGUMENT_BYTES:
        raise TooLargeError(f"This is over the {MAX_ARGUMENT_BYTES // 1024} KiB that can be shown for approval.")
    own = select(ApprovalRow.id).filter_by(user_id=user_id)
    if len(change.session.scalars(own.filter_by(state="pending")).all()) >= MAX_PENDING:
        raise LimitError(f"The limit of {MAX_PENDING} approvals waiting for the user is reached.")
    old = own.where(ApprovalRow.state != "pending").order_by(ApprovalRow.decided_at.desc()).offset(KEPT_DECIDED)
    change.session.execute(delete(ApprovalRow).where(ApprovalRow.id.in_(old)))
    conversation = change.find(user_id, ask.conversation_id) if ask.conversation_id else None
    row = ApprovalRow(
        user_id=user_id,
        digest=digest,
        kind=ask.kind,
        subject=headline(ask.subject, 300),
        title=printable(ask.title[:MAX_TITLE_CHARS]),
        arguments=arguments,
        options=ask.options,
        rule=ask.rule,
        conversation_id=conversation.id if conversation else None,
        call_id=printable(ask.call_id) if ask.call_id else None,
        change=msgspec.json.encode(ask.change) if ask.change else None,
    )
    change.session.add(row)
    change.approvals.append(row)
    if conversation:
        change.require_room(user_id)
        change.append(conversation, Asked(row.id, row.call_id, row.title))
        _tell_parent(change, conversation, 1)
    return row


def settle(change: Change, row: ApprovalRow, state: Settled, answer: str = "", reason: str = "") -> None:
    """The `answer` goes to whoever asked. The `reason` tells the user what settled it, if they did not."""
    row.state, row.answer, row.reason, row.decided_at = state, printable(answer), reason, time.time()
    change.approvals.append(row)
    if row.conversation_id and (conversation := change.find(row.user_id, row.conversation_id)):
        change.append(conversation, Answered(row.id, state, row.answer))
        change.unpark(conversation)
        _tell_parent(change, conversation, -1)


def _tell_parent(change: Change, conversation: ConversationRow, more_waiting: int) -> None:
    if conversation.parent_id and (parent := change.find(conversation.user_id, conversation.parent_id)):
        parent.task_approvals += more_waiting
        change.touch(parent)


def withdraw(
    change: Change, conversation: ConversationRow, kinds: Sequence[ApprovalKind], why: str = "", call_id: str = ""
) -> None:
    """All that wait, or only those about one call."""
    if conversation.pending_approvals:
        query = select(ApprovalRow).filter_by(
            user_id=conversation.user_id, conversation_id=conversation.id, state="pending"
        )
        for row in change.session.scalars(query.where(ApprovalRow.kind.in_(kinds))).all():
            if not call_id or row.call_id == printable(call_id):
                settle(change, row, "withdrawn", why)


def always_allowed(change: Change, user_id: str, ask: Ask | Approval) -> bool:
    query = select(RuleRow.pattern).filter_by(user_id=user_id, kind=ask.kind, subject=printable(ask.subject))
    patterns = change.session.scalars(query).all()
    if ask.kind == "tool" and ask.subject in rules.FILE_TOOLS:
        return any(rules.covers_file(pattern, ask.change.paths if ask.change else ()) for pattern in patterns)
    command = str(ask.arguments.get("command", "")) if ask.kind == "tool" else ""
    return any(rules.covers(pattern, command) for pattern in patterns)


def add_rule(
    change: Change, user_id: str, kind: str, subject: str, pattern: str, seen: ApprovalRow | None = None
) -> RuleRow:
    """What already waits, and would not have had to with this rule, is allowed.

    A rule that comes from the card `seen` allows only cards with the same arguments: the user has not read the others.
    """
    subject, pattern = printable(subject), printable(pattern).strip()
    same = select(RuleRow).filter_by(user_id=user_id, kind=kind, subject=subject, pattern=pattern)
    if row := change.session.scalar(same):
        return row
    if (change.session.scalar(select(func.count(RuleRow.id)).filter_by(user_id=user_id)) or 0) >= MAX_RULES:
        raise LimitError(f"The limit of {MAX_RULES} rules is reached. Delete some.")
    change.session.add(row := RuleRow(user_id=user_id, kind=kind, subject=subject, pattern=pattern))
    change.stale.add((user_id, "/api/v1/rules"))
    waiting = select(ApprovalRow).filter_by(user_id=user_id, kind=kind, subject=subject, state="pending")
    for each in change.session.scalars(waiting).all():
        if (seen is None or each.arguments == seen.arguments) and always_allowed(change, user_id, view(each)):
            settle(change, each, "allowed", reason=BY_RULE)
    return row


def view(row: ApprovalRow) -> Approval:
    return Approval(
        id=row.id,
        kind=row.kind,
        subject=row.subject,
        title=row.title,
        arguments=msgspec.json.decode(row.arguments),
        options=row.options,
        rule=row.rule,
        conversation_id=row.conversation_id,
        call_id=row.call_id,
        state=row.state,
        answer=row.answer,
        created_at=row.created_at,
        decided_at=row.decided_at,
        reason=row.reason,
        change=msgspec.json.decode(row.change, type=FileChange) if row.change else None,
    )
