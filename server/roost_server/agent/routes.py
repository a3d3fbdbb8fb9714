"""The routes of conversations and of the agent's preferences."""

import contextlib
import re

from aiohttp import web
from msgspec.structs import replace

from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import Harnesses, perform, require_agent
from roost_server.conversations import preferences
from roost_server.conversations.conversations import Conversations, Place
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.shapes import (
    AgentPreferences,
    ConversationChange,
    NewConversation,
    NewMessage,
    Page,
    PreferencesChange,
)
from roost_server.conversations.turns import MAX_MESSAGE_BYTES
from roost_server.http.routing import Call, route, send_json, socket_route
from roost_server.inference.choosing import ModelChooser
from roost_server.machines.machines import Machines
from roost_server.proxy.provisioning import Provisioning
from roost_server.store.database import Database
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.agent_chat import Conversation, Receipt, Update
from roost_vm.link.messages.agent_events import Entry, Offered
from roost_vm.link.messages.agent_workspace import Diff, ReadDiff
from roost_vm.tasks import first_of

ONE = "/api/v1/conversations/{id}"
MAX_ESCAPED_MESSAGE_BYTES = 7 * MAX_MESSAGE_BYTES
"""JSON may spell one byte as six."""


class ConversationRoutes:
    def __init__(self, conversations: Conversations, machines: Machines, harnesses: Harnesses) -> None:
        self._conversations = conversations
        self._machines = machines
        self._harnesses = harnesses

    @route("GET", "/api/v1/conversations")
    async def all(self, call: Call) -> list[Conversation]:
        """Yours, or the task agents of `parent`, last active first: all, or `limit` of them `after=UPDATED_AT,ID`."""
        if (limit := call.number("limit")) == 0:
            raise RoostError("The parameter limit must be 1 or more. Leave it out to get every conversation.")
        return await self._conversations.all(call.user.id, call.query("parent"), limit, _place(call.query("after")))

    @route("POST", "/api/v1/conversations")
    async def create(self, call: Call, body: NewConversation) -> Conversation:
        """Start a conversation, or get the one that already has this id."""
        machine = await self._machines.of(call.user.id, call.query("machine"))
        require_agent(machine)
        return await self._conversations.create(call.user.id, body, stored_id(machine))

    @route("GET", ONE)
    async def get(self, call: Call, id: str) -> Conversation:
        """One conversation."""
        return await self._conversations.get(call.user.id, id)

    @route("PATCH", ONE)
    async def update(self, call: Call, id: str, body: ConversationChange) -> Conversation:
        """Rename a conversation, or change its agent, that agent's options, its model or what needs approval in it."""
        return await self._conversations.update(call.user.id, id, body)

    @route("GET", f"{ONE}/offered")
    async def offered(self, call: Call, id: str) -> Offered:
        """The slash commands and the options of the conversation's agent, once that has had a turn."""
        return await self._conversations.offered(call.user.id, id)

    @route("DELETE", ONE)
    async def remove(self, call: Call, id: str) -> None:
        """Stop a conversation and delete its log."""
        await self._conversations.remove(call.user.id, id)

    @route("POST", f"{ONE}/messages", max_body_bytes=MAX_ESCAPED_MESSAGE_BYTES)
    async def send(self, call: Call, id: str, body: NewMessage) -> Receipt:
        """Store a message for the agent, once for each id."""
        return await self._conversations.send(
            call.user.id,
            body.text,
            to=id,
            message_id=body.id,
            attachments=body.attachments,
            mode=body.mode,
            nudge=body.nudge,
        )

    @route("POST", f"{ONE}/stop")
    async def stop(self, call: Call, id: str) -> Conversation:
        """End the turn: its model request, its command and its task agents."""
        return await self._conversations.stop(call.user.id, id)

    @route("GET", f"{ONE}/events")
    async def events(self, call: Call, id: str) -> Page:
        """A page of the log, `after` or `before` an entry, or else its end, without what rewinds have set aside."""
        return await self._conversations.page(call.user.id, id, *map(call.number, ("after", "before", "limit")))

    @route("GET", f"{ONE}/events/{{seq}}")
    async def event(self, call: Call, id: str, seq: str) -> Entry:
        """One whole entry, images included."""
        if not (seq.isascii() and seq.isdigit() and len(seq) < 18):
            raise NotFoundError("An event is named by its number.")
        return await self._conversations.entry(call.user.id, id, int(seq))

    @socket_route(f"{ONE}/follow", sends=Update)
    async def follow(self, call: Call, socket: web.WebSocketResponse, id: str) -> None:
        """The entries past `after` and the live text, as they come."""

        async def forward() -> None:
            updates = self._conversations.follow(call.user.id, id, call.number("after") or 0)
            async with contextlib.aclosing(updates):
                async for update in updates:
                    await send_json(socket, update)

        async def until_closed() -> None:
            async for _ in socket:
                pass

        await first_of(forward(), until_closed())

    @route("GET", f"{ONE}/diff")
    async def diff(self, call: Call, id: str) -> Diff:
        """The changes in the conversation's working tree, against `base`: `head` or `upstream`."""
        conversation = await self._conversations.get(call.user.id, id)
        if (base := call.query("base") or "head") not in ("head", "upstream"):
            raise RoostError("The parameter base must be head or upstream.")
        machine = await self._machines.of(call.user.id, conversation.machine_id)
        with machine.hold("a diff"):
            link = await self._harnesses.connect(machine, await machine.wake("a diff"))
            return await perform(link, ReadDiff(conversation.directory, "head" if base == "head" else "upstream"), Diff)


def _place(text: str | None) -> Place | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?(?:[eE][0-9]{1,2})?),([!-~]+)", text)):
        raise RoostError("The parameter after must be a conversation's updated_at and id, with a comma between.")
    return Place(float(found[1]), found[2])


class PreferenceRoutes:
    def __init__(
        self, db: Database, settings: AgentSettings, chooser: ModelChooser, provisioning: Provisioning
    ) -> None:
        self._db = db
        self._settings = settings
        self._chooser = chooser
        self._provisioning = provisioning

    @route("GET", "/api/v1/agent")
    async def get(self, call: Call) -> AgentPreferences:
        """Where your agent runs, its model, and its limits."""
        chosen = await self._db.run(lambda session: preferences.read(session, call.user.id, self._settings))
        return await self._in_effect(call, chosen)

    @route("PATCH", "/api/v1/agent")
    async def update(self, call: Call, body: PreferencesChange) -> AgentPreferences:
        """Change them, unless they have changed since `version`."""
        chosen = await self._db.run(lambda session: preferences.update(session, call.user.id, self._settings, body))
        if body.placement:
            await self._provisioning.refresh(call.user.id)
        return await self._in_effect(call, chosen)

    async def _in_effect(self, call: Call, chosen: AgentPreferences) -> AgentPreferences:
        return replace(chosen, model=await self._chooser.usual(call.user.id, chosen.model))
