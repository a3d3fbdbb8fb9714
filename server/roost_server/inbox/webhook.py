"""Each user's webhook, which turns a POST into a message."""

import codecs
import contextlib
import hashlib
import secrets

from sqlalchemy import select

from roost_server.accounts.audit import Audit
from roost_server.accounts.tables import User
from roost_server.accounts.throttle import Throttle
from roost_server.gateway.routing import Access, Call, route
from roost_server.inbox.conversations import Conversations
from roost_server.inbox.preferences import agent_row
from roost_server.inbox.tables import AgentRow
from roost_server.inbox.turns import MAX_MESSAGE_BYTES
from roost_server.inbox.views import NewConversation, Webhook
from roost_server.store.database import Database
from roost_vm.errors import RoostError, UnauthorizedError
from roost_vm.link.messages.agent_chat import Receipt

PATH = "/api/v1/webhook/messages"
CONVERSATION = NewConversation("webhook", "Webhook")
_HOST_NAME_CODECS = ("idna", "punycode")
"""Python takes these for charsets, and decodes them in quadratic time on the loop that every user shares."""


class WebhookRoutes:
    def __init__(self, db: Database, conversations: Conversations, audit: Audit) -> None:
        self._db = db
        self._conversations = conversations
        self._audit = audit
        self._bad_tokens = Throttle()

    @route("GET", "/api/v1/webhook")
    async def show(self, call: Call) -> Webhook:
        """Whether your webhook is on, and its address."""
        query = select(AgentRow.webhook_digest).filter_by(user_id=call.user.id)
        return Webhook(bool(await self._db.run(lambda session: session.scalar(query))), call.base_url + PATH)

    @route("POST", "/api/v1/webhook")
    async def renew(self, call: Call) -> Webhook:
        """Turn your webhook on with a new token, which is shown only now."""
        token = f"roost-hook-{secrets.token_urlsafe(32)}"
        await self._set(call, _digest(token), "webhook.renewed")
        return Webhook(True, call.base_url + PATH, token)

    @route("DELETE", "/api/v1/webhook")
    async def remove(self, call: Call) -> None:
        """Turn your webhook off."""
        await self._set(call, None, "webhook.removed")

    async def _set(self, call: Call, digest: str | None, action: str) -> None:
        await self._db.run(lambda session: setattr(agent_row(session, call.user.id), "webhook_digest", digest))
        await self._audit.record(call.user.name, action, address=call.address)

    @route("POST", PATH, access=Access.PUBLIC)
    async def post(self, call: Call) -> Receipt:
        """Send the body to the agent of the user whose webhook token is the bearer token."""
        token = call.request.headers.get("Authorization", "").rpartition(" ")[2]
        owner = select(User.id).join(AgentRow).where(AgentRow.webhook_digest == _digest(token), ~User.suspended)
        if not (user_id := await self._db.run(lambda session: session.scalar(owner))):
            if token:
                self._bad_tokens.attempt(call.address)
            raise UnauthorizedError("This needs a webhook's token. Send it as `Authorization: Bearer TOKEN`.")
        key = call.request.headers.get("Idempotency-Key")
        text = _decode(await call.read(MAX_MESSAGE_BYTES), call.request.charset)
        return await self._conversations.send(
            user_id, text, to=CONVERSATION, message_id=key and _digest(key)[:32], source="webhook"
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _decode(body: bytes, charset: str | None) -> str:
    encoding = charset or ("utf-16" if body.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8")
    with contextlib.suppress(ValueError, LookupError):
        if codecs.lookup(encoding).name not in _HOST_NAME_CODECS:
            return body.decode(encoding).encode().decode("utf-8-sig")
    raise RoostError("The body is not text in UTF-8, nor in a charset that its Content-Type names.")
