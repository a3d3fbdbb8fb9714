"""The `notify` and `agent-message` namespaces, whose messages never leave the user's own account."""

import time
from collections import defaultdict, deque
from typing import Annotated

import msgspec

from roost_harness.text import headline
from roost_server.agent.dispatch import stored_id
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.shapes import NewConversation
from roost_server.http.notices import Notice, Notifier
from roost_server.tools.actions import Options, Use, about, action
from roost_server.tools.context import Context
from roost_vm.errors import LimitError, RoostError
from roost_vm.link.messages.agent_chat import Receipt
from roost_vm.link.messages.agent_events import Mode

MAX_MESSAGES = 30
PACE_SECONDS = 600
LISTED_CONVERSATIONS = 50


class MessageLimit:
    """Keeps a loop from burying the phone, and two agents from talking for ever."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._sent: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MAX_MESSAGES))

    def count(self, user_id: str, now: float) -> None:
        sent = self._sent[user_id]
        if len(sent) == MAX_MESSAGES and now - sent[0] < PACE_SECONDS:
            raise LimitError(f"The limit of {MAX_MESSAGES} {self._what} in {PACE_SECONDS // 60} minutes is reached.")
        sent.append(now)


class Notification(Options):
    title: Annotated[str, about("One line.", min_length=1, max_length=100)]
    body: Annotated[str, about("A sentence or two.", max_length=500)] = ""


class Notify:
    """Notifications on the user's phone."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._pace = MessageLimit("notifications")

    @action(task=Use.DELEGATED)
    async def send(self, context: Context, options: Notification) -> dict[str, bool]:
        """Push a notification to the devices that have them on, unless the user is looking at this conversation."""
        self._pace.count(context.user_id, time.monotonic())
        place = f"/chat/{context.conversation_id}" if context.conversation_id else "/"
        self._notifier.notify(context.user_id, Notice(headline(options.title, 100), headline(options.body, 500), place))
        return {"queued": True}


class Peer(msgspec.Struct):
    id: str
    title: str
    state: str
    parent_id: str | None


class Send(Options):
    text: Annotated[str, about("The message.", min_length=1)]
    to: Annotated[str, about("A conversation's id. For a task agent, its main agent by default.", max_length=64)] = ""


class Start(Options):
    text: Annotated[str, about("The first message.", min_length=1)]
    title: Annotated[str, about("Its title in the app.", max_length=200)] = ""


class AgentMessages:
    """Messages to the agents of the user's other conversations."""

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._pace = MessageLimit("messages between agents")

    @action()
    async def list_(self, context: Context) -> list[Peer]:
        """This conversation's task agents, then the most recent conversations."""
        own = await self._conversations.all(context.user_id, context.conversation_id) if context.conversation_id else []
        found = [*own, *await self._conversations.all(context.user_id, limit=LISTED_CONVERSATIONS)][
            :LISTED_CONVERSATIONS
        ]
        return [Peer(each.id, each.title, each.state, each.parent_id) for each in found]

    @action()
    async def send(self, context: Context, options: Send) -> Receipt:
        """Send a message, which starts a turn there or joins the one in progress."""
        to: str | None = options.to
        if not to and context.conversation_id:
            to = (await self._conversations.get(context.user_id, context.conversation_id)).parent_id
        if not to:
            raise RoostError("Name a conversation with --to. `tools agent-message list` shows them.")
        return await self._post(context, options.text, to)

    @action(task=Use.DELEGATED)
    async def start(self, context: Context, options: Start) -> Receipt:
        """Start a conversation that the user sees in the app, in the same mode as this one."""
        title = options.title or headline(options.text, 80)
        return await self._post(context, options.text, NewConversation(title=title, mode=await self._mode(context)))

    async def _mode(self, context: Context) -> Mode | None:
        if not context.conversation_id:
            return None
        return (await self._conversations.get(context.user_id, context.conversation_id)).mode

    async def _post(self, context: Context, text: str, to: str | NewConversation) -> Receipt:
        self._pace.count(context.user_id, time.monotonic())
        here = stored_id(context.machine)
        sender = f"the agent of conversation {context.conversation_id}" if context.conversation_id else "a terminal"
        mode = await self._mode(context)  # Or an agent that must ask could have another do its work unasked.
        return await self._conversations.send(
            context.user_id, f"From {sender}:\n{text}", to=to, source="agent", mode=mode, machine_id=here
        )
