"""Each user's webhook, which turns a POST into a message."""

import asyncio
import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_server.accounts.audit import AuditLog
from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import User
from roost_server.agent.shapes import Webhook, WebhookChange
from roost_server.conversations import modes, turns
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.preferences import agent_row
from roost_server.conversations.shapes import NewConversation
from roost_server.conversations.tables import AgentRow
from roost_server.conversations.turns import MAX_MESSAGE_BYTES
from roost_server.http.routing import Access, Call, route
from roost_server.http.throttle import Throttle
from roost_server.store.base import new_id
from roost_vm.decoding import decode
from roost_vm.errors import RoostError, UnauthorizedError
from roost_vm.link.messages.agent_chat import Receipt
from roost_vm.link.messages.agent_events import Message, Mode

PATH = "/api/v1/webhook/messages"


class WebhookRoutes:
    def __init__(self, log: ConversationLog, conversations: Conversations, audit: AuditLog) -> None:
        self._log = log
        self._conversations = conversations
        self._audit = audit
        self._bad_tokens = Throttle()

    @route("GET", "/api/v1/webhook")
    async def show(self, call: Call) -> Webhook:
        """Whether your webhook is on, its address, and what needs approval in its turns."""
        row = await self._log.run(lambda change: agent_row(change.session, call.user.id))
        return Webhook(bool(row.webhook_digest), call.base_url + PATH, mode=row.webhook_mode)

    @route("PATCH", "/api/v1/webhook")
    async def update(self, call: Call, body: WebhookChange) -> Webhook:
        """Change what needs approval in its turns."""
        await self._log.run(lambda change: _choose_mode(change, call.user.id, body.mode))
        return await self.show(call)

    @route("POST", "/api/v1/webhook")
    async def renew(self, call: Call) -> Webhook:
        """Turn your webhook on with a new token, which is shown only now. One that was off asks first."""
        token = f"roost-hook-{secrets.token_urlsafe(32)}"
        mode = await self._set(call, _digest(token), "webhook.renewed")
        return Webhook(True, call.base_url + PATH, token, mode)

    @route("DELETE", "/api/v1/webhook")
    async def remove(self, call: Call) -> None:
        """Turn your webhook off."""
        await self._set(call, None, "webhook.removed")

    async def _set(self, call: Call, digest: str | None, action: str) -> Mode:
        def store(change: Change) -> Mode:
            row = agent_row(change.session, call.user.id)
            if digest and not row.webhook_digest:
                _choose_mode(change, call.user.id, "ask")
            row.webhook_digest = digest
            row.webhook_device_id = call.device.id if digest else None
            return row.webhook_mode

        mode = await self._log.run(store)
        await self._audit.record_call(call, action)
        return mode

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
        mode = agent_row(change.session, user_id).webhook_mode
        row = self._conversations.open(change, user_id, NewConversation(modes.WEBHOOK_CONVERSATION, "Webhook", mode))
        modes.tighten(change, row, mode)
        return turns.post(change, row, message)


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
