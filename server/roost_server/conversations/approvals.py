"""Approvals for the rest of the server: asking and waiting, listing, deciding, and the rules."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

import msgspec
from sqlalchemy import or_, select

from roost_server.conversations import asking
from roost_server.conversations.asking import Ask, Settled
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.rules import FILE_TOOLS
from roost_server.conversations.shapes import Answer, NewRule, Rule
from roost_server.conversations.tables import ApprovalRow, RuleRow
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.agent_chat import Approval, ApprovalKind, ApprovalState
from roost_vm.link.messages.agent_events import Delivered

UNUSED_DECISION_SECONDS = 600
"""How long a decision that nobody was waiting for still answers the same request."""


class Decision(msgspec.Struct, frozen=True):
    state: ApprovalState
    answer: str = ""
    approval_id: str | None = None
    """None if a rule decided."""

    @property
    def allowed(self) -> bool:
        return self.state == "allowed"


class Approvals:
    def __init__(self, log: ConversationLog) -> None:
        self.listeners: list[Callable[[str, Approval], None]] = []
        """Told the user's id and the approval whenever one is raised or settled."""
        self._log = log
        self._settled: dict[str, asyncio.Event] = {}
        self._askers: Counter[tuple[str, str]] = Counter()
        self._stopping = False
        log.listeners.append(self._committed)

    async def ask(self, user_id: str, ask: Ask) -> Decision:
        """Wait for the user's decision on exactly this request. An approval allows it once.

        Asking the same again joins it. It is withdrawn when its last caller is cancelled, unless that is because the
        server stops: it is stored, and outlives a restart.
        """
        request, abandoned = (user_id, ask.digest()), False
        self._askers[request] += 1
        try:
            while row := await self._log.run(lambda change: _join_or_raise(change, user_id, ask)):
                if decision := await self._wait(row.id):
                    return decision
            return Decision("allowed")
        except asyncio.CancelledError:
            abandoned = not self._stopping
            raise
        finally:
            self._askers -= Counter([request])
            if abandoned and request not in self._askers:
                await self.withdraw(user_id, ask)

    async def withdraw(self, user_id: str, ask: Ask, why: str = "") -> None:
        """Take back this request, if it waits. Its card then says `why`."""
        await self._settle_all("withdrawn", why, user_id=user_id, digest=ask.digest())

    async def settle(self, user_id: str, kind: ApprovalKind, subject: str, state: Settled, why: str) -> None:
        """Settle what waits about `subject`, because something else has decided it. Its cards then say `why`."""
        await self._settle_all(state, why, user_id=user_id, kind=kind, subject=subject)

    async def _settle_all(self, state: Settled, why: str, **which: str) -> None:
        def settle_each(change: Change) -> None:
            for row in change.session.scalars(select(ApprovalRow).filter_by(state="pending", **which)).all():
                asking.settle(change, row, state, reason=why)

        await self._log.run(settle_each)

    def keep_pending(self) -> None:
        """The server is stopping, so callers that are cancelled from now on leave their approvals waiting."""
        self._stopping = True

    async def _wait(self, approval_id: str) -> Decision | None:
        """None if it was allowed, and another caller with the same request used that."""

        def take(change: Change) -> Decision | None:
            if not (row := change.session.get(ApprovalRow, approval_id)):
                return Decision("withdrawn", approval_id=approval_id)
            if row.state == "allowed" and row.used:
                return None
            row.used = row.state != "pending"
            return Decision(row.state, row.answer, row.id)

        settled = self._settled.setdefault(approval_id, asyncio.Event())
        if (decision := await self._log.run(take)) and decision.state == "pending":
            await settled.wait()
            decision = await self._log.run(take)
        self._settled.pop(approval_id, None)
        return decision

    def _committed(self, change: Change) -> None:
        for row in change.approvals:
            if row.state != "pending" and (settled := self._settled.pop(row.id, None)):
                settled.set()
            for listener in self.listeners:
                listener(row.user_id, asking.view(row))

    async def pending(self, user_id: str, conversation_id: str | None = None) -> list[Approval]:
        query = select(ApprovalRow).filter_by(user_id=user_id, state="pending").order_by(ApprovalRow.created_at)
        rows = await self._log.run(lambda change: change.session.scalars(query).all())
        return [asking.view(row) for row in rows if conversation_id in (None, row.conversation_id)]

    async def get(self, user_id: str, approval_id: str) -> Approval:
        row = await self._log.run(lambda change: change.own(ApprovalRow, user_id, approval_id, "approval"))
        return asking.view(row)

    async def decide(self, user_id: str, approval_id: str, answer: Answer) -> Approval:
        def settle(change: Change) -> ApprovalRow:
            row = change.own(ApprovalRow, user_id, approval_id, "approval")
            if row.state != "pending":
                where = "" if row.state == "withdrawn" or row.reason else " on another device"
                raise ConflictError(f"This was already {row.state}{where}. {row.reason}".strip())
            if row.kind == "question" and answer.allow and not answer.answer.strip():
                raise RoostError("This is a question, so it needs an answer.")
            if answer.always and not (answer.allow and row.rule):
                raise RoostError("No rule can be saved for this. Decide it without `always`.")
            asking.settle(change, row, "allowed" if answer.allow else "denied", answer.answer)
            if answer.always and row.rule:
                asking.add_rule(change, user_id, row.kind, row.subject, row.rule, row)
            return row

        return asking.view(await self._log.run(settle))

    async def began_turn(self, user_id: str, conversation_id: str) -> list[str]:
        """The ids of the messages that the conversation's open turn began with."""

        def read(change: Change) -> list[str]:
            row = change.conversation(user_id, conversation_id)
            first = change.read(row, row.turn_seq, 1, ("delivered",)) if row.turn_seq else []
            return [each for entry in first if isinstance(entry.event, Delivered) for each in entry.event.message_ids]

        return await self._log.run(read)

    async def rules(self, user_id: str) -> list[Rule]:
        query = select(RuleRow).filter_by(user_id=user_id).order_by(RuleRow.created_at)
        return list(map(_rule, await self._log.run(lambda change: change.session.scalars(query).all())))

    async def add_rule(self, user_id: str, new: NewRule) -> Rule:
        if new.pattern != "*" and not (new.kind == "tool" and new.subject in ("bash", *FILE_TOOLS)):
            raise RoostError("Only a rule for a command or a file can have a pattern other than `*`.")
        if new.subject in FILE_TOOLS and ".." in new.pattern.strip().split("/"):
            raise RoostError("A rule's path cannot have `..` in it. Start it at `~/` or `/`.")
        if not new.pattern.strip():
            raise RoostError("The pattern is empty. Give a command such as `git status *`, a path, or `*`.")
        return _rule(await self._log.run(lambda c: asking.add_rule(c, user_id, new.kind, new.subject, new.pattern)))

    async def remove_rule(self, user_id: str, rule_id: str) -> None:
        await self._log.run(lambda change: change.session.delete(change.own(RuleRow, user_id, rule_id, "rule")))


def _join_or_raise(change: Change, user_id: str, ask: Ask) -> ApprovalRow | None:
    digest = ask.digest()
    fresh = or_(ApprovalRow.state == "pending", ApprovalRow.decided_at > time.time() - UNUSED_DECISION_SECONDS)
    query = select(ApprovalRow).filter_by(user_id=user_id, digest=digest, used=False)
    if row := change.session.scalar(query.where(fresh, ApprovalRow.state != "withdrawn")):
        return row
    return None if asking.always_allowed(change, user_id, ask) else asking.raise_approval(change, user_id, ask, digest)


def _rule(row: RuleRow) -> Rule:
    return Rule(row.id, row.kind, row.subject, row.pattern, row.created_at)
