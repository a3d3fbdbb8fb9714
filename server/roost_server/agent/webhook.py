"""Each user's webhook, which turns a POST into a message."""

import asyncio
import hashlib
import secrets

from msgspec.structs import replace
from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_server.accounts.audit import AuditLog
from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import User
from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import require_agent
from roost_server.agent.shapes import Webhook, WebhookChange
from roost_server.conversations import modes, roster, turns
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.preferences import agent_row
from roost_server.conversations.shapes import NewConversation
from roost_server.conversations.tables import AgentRow
from roost_server.conversations.turns import MAX_MESSAGE_BYTES
from roost_server.http.routing import Access, Call, route
from roost_server.http.throttle import Throttle
from roost_server.machines.machines import Machines
from roost_server.store.base import new_id
from roost_vm.decoding import decode
from roost_vm.errors import ConflictError, RoostError, UnauthorizedError
from roost_vm.link.messages.agent_chat import Receipt
from roost_vm.link.messages.agent_events import Message, Mode

PATH = "/api/v1/webhook/messages"


class WebhookRoutes:
    def __init__(self, log: ConversationLog, conversations: Conversations, machines: Machines, audit: AuditLog) -> None:
        self._log = log
        self._conversations = conversations
        self._machines = machines
        self._audit = audit
        self._bad_tokens = Throttle()

    @route("GET", "/api/v1/webhook")
    async def show(self, call: Call) -> Webhook:
        """Whether your webhook is on, its address, its agent, and what needs approval in its turns."""
        return await self._log.run(lambda change: _view(change, call))

    @route("PATCH", "/api/v1/webhook")
    async def update(self, call: Call, body: WebhookChange) -> Webhook:
        """Change its agent, its machine, or what needs approval in its turns."""
        if machine := await self._machines.of(call.user.id, body.machine) if body.machine else None:
            require_agent(machine)

        def apply(change: Change) -> Webhook:
            if machine:
                _choose_machine(change, call.user.id, stored_id(machine))
            if body.mode:
                _choose_mode(change, call.user.id, body.mode)
            if body.agent:
                roster.program_of(change.session, call.user.id, body.agent)
                agent_row(change.session, call.user.id).webhook_agent = body.agent
                if conversation := change.find(call.user.id, modes.WEBHOOK_CONVERSATION):
                    self._conversations.hand_over(change, conversation, body.agent)
            return _view(change, call)

        return await self._log.run(apply)

    @route("POST", "/api/v1/webhook")
    async def renew(self, call: Call) -> Webhook:
        """Turn your webhook on with a new token, which is shown only now. One that was off asks first."""
        token = f"roost-hook-{secrets.token_urlsafe(32)}"
        return replace(await self._set(call, _digest(token), "webhook.renewed"), token=token)

    @route("DELETE", "/api/v1/webhook")
    async def remove(self, call: Call) -> None:
        """Turn your webhook off."""
        await self._set(call, None, "webhook.removed")

    async def _set(self, call: Call, digest: str | None, action: str) -> Webhook:
        def store(change: Change) -> Webhook:
            row = agent_row(change.session, call.user.id)
            if digest and not row.webhook_digest:
                _choose_mode(change, call.user.id, "ask")
            row.webhook_digest = digest
            row.webhook_device_id = call.device.id if digest else None
            return _view(change, call)

        webhook = await self._log.run(store)
        await self._audit.record_call(call, action)
        return webhook

    @route("POST", PATH, access=Access.PUBLIC)
    async def post(self, call: Call) -> Receipt:
        """Send the body to the agent of the user whose webhook token is the bearer token."""
        token = call.request.headers.get("Authorization", "").rpartition(" ")[2]
        owner = select(User.id).join(AgentRow).where(AgentRow.webhook_digest == _digest(token), ~User.suspended)
        if not (user_id := await self._log.run(lambda change: change.session.scalar(owner))):
            if token:
                self._bad_tokens.attempt(call.address)
            raise UnauthorizedError("This needs a webhook's token. Send it as `Authorization: Bearer TOKEN`.")
        key = call.request.headers.get("Idempotency-Key")
        try:
            text = await asyncio.to_thread(decode, await call.read(MAX_MESSAGE_BYTES), call.request.charset, "strict")
        except UnicodeDecodeError:
            raise RoostError("The body is not text in UTF-8, nor in a charset that its Content-Type names.") from None
        message = Message(_digest(key)[:32] if key else new_id(), text, source="webhook")
        return await self._log.run(lambda change: self._deliver(change, user_id, message))

    def _deliver(self, change: Change, user_id: str, message: Message) -> Receipt:
        chosen = agent_row(change.session, user_id)
        wanted = NewConversation(modes.WEBHOOK_CONVERSATION, "Webhook", chosen.webhook_mode, agent=chosen.webhook_agent)
        row = self._conversations.open(change, user_id, wanted, chosen.webhook_machine_id)
        modes.tighten(change, row, chosen.webhook_mode)
        return turns.post(change, row, message)


def _view(change: Change, call: Call) -> Webhook:
    row = agent_row(change.session, call.user.id)
    conversation = change.find(call.user.id, modes.WEBHOOK_CONVERSATION)
    agent = conversation.agent if conversation else row.webhook_agent or row.agent
    machine_id = conversation.machine_id if conversation else row.webhook_machine_id
    return Webhook(bool(row.webhook_digest), call.base_url + PATH, None, row.webhook_mode, agent, machine_id)


def _choose_machine(change: Change, user_id: str, machine_id: str | None) -> None:
    agent_row(change.session, user_id).webhook_machine_id = machine_id
    conversation = change.find(user_id, modes.WEBHOOK_CONVERSATION)
    if not conversation or conversation.machine_id == machine_id:
        return
    rows = [conversation, *change.children(conversation)]
    if any(row.turn_seq is not None for row in rows):
        raise ConflictError("The webhook's machine cannot change while its agent works. Wait for it, or stop it.")
    for row in rows:
        row.machine_id = machine_id
        change.touch(row)


def _choose_mode(change: Change, user_id: str, mode: Mode) -> None:
    agent_row(change.session, user_id).webhook_mode = mode
    if conversation := change.find(user_id, modes.WEBHOOK_CONVERSATION):
        modes.choose(change, conversation, mode)


def webhook_made_by(session: Session, device_id: str) -> list[Grant]:
    row = session.scalar(select(AgentRow).filter_by(webhook_device_id=device_id))
    if row is None or row.webhook_digest is None:
        return []
    return [Grant(row.webhook_digest, "The webhook's token", lambda: setattr(row, "webhook_digest", None))]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
