"""What the host decides about a tool call: approvals, questions and task agents. Each runs inside a transaction."""

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from roost_harness.text import clip, headline, subject_of
from roost_server.conversations import asking, rules, turns
from roost_server.conversations.asking import Ask
from roost_server.conversations.log import Change
from roost_server.conversations.shapes import AgentPreferences, NewConversation
from roost_server.conversations.tables import ApprovalRow, ConversationRow
from roost_server.conversations.updates import worktree_of
from roost_vm.errors import ForbiddenError, LimitError, NotFoundError
from roost_vm.link.messages.agent import (
    NOT_ALLOWED,
    AnyConsultation,
    CollectTask,
    MessageTask,
    Permit,
    Question,
    Ruling,
    StartTask,
    derived_id,
)
from roost_vm.link.messages.agent_events import Message, TaskStarted
from roost_vm.link.messages.agent_workspace import FileChange

MAX_WORKING_TASKS = 8
BY_MODE = "The conversation's mode now allows this."
CHANGED = "The file has changed since you were last asked."
UNCOMPARED = "What the file holds now cannot be shown until the machine is restarted, under Settings, Machine."
_VERBS = {"bash": "Run", "write": "Write", "edit": "Edit", "terminal_type": "Type into a terminal:"}
_PENDING = Ruling("pending")


def rule_on(change: Change, row: ConversationRow, consultation: AnyConsultation, defaults: AgentPreferences) -> Ruling:
    """Parks the turn in the same transaction as a `pending` ruling, so that no decision can slip between the two."""
    if row.parent_id and not isinstance(consultation, Permit):
        raise ForbiddenError("Only the main agent can do that.")
    match consultation:
        case Permit():
            ruling = _permit(change, row, consultation)
        case Question():
            ruling = _question(change, row, consultation)
        case StartTask():
            ruling = _start_task(change, row, consultation, defaults)
        case MessageTask():
            task = _task(change, row, consultation.task_id)
            turns.post(change, task, Message(derived_id(row.key, consultation.key), consultation.text, source="agent"))
            ruling = Ruling("granted", "Sent.")
        case CollectTask():
            ruling = _collect(change, row, _task(change, row, consultation.task_id))
    row.parked = ruling.state == "pending"
    return ruling


def _permit(change: Change, row: ConversationRow, permit: Permit) -> Ruling:
    subject = subject_of(permit.arguments)
    rule = rules.suggest(subject) if permit.tool == "bash" else "*" if permit.effect == "edit" else None
    ask = Ask(
        "tool",
        permit.tool,
        permit.title or f"{_VERBS.get(permit.tool, permit.tool)} {headline(subject, 200)}",
        permit.arguments,
        rule=None if permit.must_ask else rule,
        conversation_id=row.id,
        call_id=permit.call_id,
        change=permit.change,
    )
    digest = ask.digest(row.key + permit.key)
    approval = _earlier(change, row, digest)
    waiting = approval if approval and approval.state == "pending" else None
    if approval and approval.state == "denied":
        return Ruling("refused", f"{NOT_ALLOWED} {approval.answer}".strip())
    by_mode = row.mode == "auto" or (row.mode == "edits" and permit.effect == "edit")
    if not permit.must_ask and (by_mode or asking.always_allowed(change, row.user_id, ask)):
        if waiting:
            asking.settle(change, waiting, "allowed", reason=BY_MODE if by_mode else asking.BY_RULE)
        return Ruling("granted")
    if permit.effect == "edit" and not permit.change:
        if permit.can_preview:
            return Ruling("preview")
        ask = replace(ask, change=FileChange(summary=UNCOMPARED))
    if approval and ask.change:
        seen = asking.view(approval).change or FileChange()
        if seen.version != ask.change.version:
            if waiting:
                asking.settle(change, waiting, "withdrawn", reason="The file has changed, so you are asked again.")
            again = f"{CHANGED * bool(seen.version)} {ask.change.summary}".strip()
            approval, ask = None, replace(ask, change=replace(ask.change, summary=clip(again, 1000)))
    if not approval:
        asking.raise_approval(change, row.user_id, ask, digest)
    return Ruling("granted") if approval and approval.state == "allowed" else _PENDING


def _question(change: Change, row: ConversationRow, question: Question) -> Ruling:
    ask = Ask("question", "ask", question.question, {}, question.options, None, row.id, question.call_id)
    digest = ask.digest(row.key + question.key)
    approval = _earlier(change, row, digest) or asking.raise_approval(change, row.user_id, ask, digest)
    if approval.state == "pending":
        return _PENDING
    return Ruling("granted", approval.answer or "The user chose not to answer. Use your own judgement.")


def _earlier(change: Change, row: ConversationRow, digest: str) -> ApprovalRow | None:
    query = select(ApprovalRow).filter_by(user_id=row.user_id, digest=digest)
    return change.session.scalar(query.order_by(ApprovalRow.created_at.desc()).limit(1))


def _start_task(change: Change, row: ConversationRow, start: StartTask, defaults: AgentPreferences) -> Ruling:
    task_id = derived_id(row.key, start.key)
    if not change.find(row.user_id, task_id):
        if sum(task.turn_seq is not None for task in change.children(row)) >= MAX_WORKING_TASKS:
            raise LimitError(f"The limit of {MAX_WORKING_TASKS} task agents at work is reached. Collect one first.")
        directory = start.worktree.directory if start.worktree else row.directory
        wanted = NewConversation(task_id, start.title, row.mode, row.model, directory, agent=row.agent)
        task = turns.create(change, row.user_id, wanted, defaults, row.machine_id)
        task.parent_id = row.id
        task.worktree = msgspec.json.encode(start.worktree) if start.worktree else None
        turns.post(change, task, Message(task_id, start.prompt, source="agent"))
        change.append(row, TaskStarted(task.id, task.title))
    return Ruling("granted", f"Started task {task_id}. Its report reaches you only through task_collect.")


def _collect(change: Change, row: ConversationRow, task: ConversationRow) -> Ruling:
    if task.turn_seq is None:
        report = turns.last_answer(change, task) or "It finished without a report."
        return Ruling("granted" if task.outcome == "done" else "refused", report, worktree_of(task))
    if row.queued:
        return Ruling("granted", "The task is still at work. Deal with the new message, then collect it again.")
    return _PENDING


def _task(change: Change, row: ConversationRow, task_id: str) -> ConversationRow:
    task = change.find(row.user_id, task_id)
    if not task or task.parent_id != row.id:
        raise NotFoundError(f"This conversation has no task {task_id!r}.")
    return task
