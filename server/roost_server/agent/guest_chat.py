"""The host services behind the `agent` command. The link says who the user is."""

import contextlib

from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import require_agent
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.shapes import Answer, NewConversation
from roost_server.conversations.turns import MAX_MESSAGE_BYTES
from roost_server.machines.machine import Machine
from roost_vm.errors import ForbiddenError, RoostError
from roost_vm.link import PeerServices, Stream
from roost_vm.link.messages import agent_chat as chat
from roost_vm.tasks import first_of

LISTED_CONVERSATIONS = 200


class GuestChat:
    def __init__(self, conversations: Conversations, approvals: Approvals) -> None:
        self._conversations = conversations
        self._approvals = approvals

    def install(self, services: PeerServices[Machine]) -> None:
        services.call(chat.ListConversations, self._list)
        services.stream(chat.Say, self._say)
        services.stream(chat.Follow, self._follow)
        services.call(chat.Stop, self._stop)
        services.call(chat.ShowApproval, self._approval)
        services.call(chat.Decide, self._decide)

    async def _list(self, machine: Machine, _: chat.ListConversations) -> list[chat.Conversation]:
        return await self._conversations.all(_user(machine), limit=LISTED_CONVERSATIONS)

    async def _say(self, machine: Machine, request: chat.Say, stream: Stream) -> None:
        user_id = _user(machine)
        if (record := await stream.receive_record(MAX_MESSAGE_BYTES)) is None:
            raise RoostError("The message's text is missing.")
        to = NewConversation(request.conversation_id, directory=request.directory) if request.directory else None
        mode = (await self._conversations.get(user_id, request.sender)).mode if request.sender else None
        receipt = await self._conversations.send(
            user_id,
            record.decode(errors="replace"),
            to=to or request.conversation_id,
            message_id=request.message_id,
            mode=mode,
            machine_id=stored_id(machine),
        )
        await stream.send(receipt)

    async def _follow(self, machine: Machine, request: chat.Follow, stream: Stream) -> None:
        async def forward() -> None:
            updates = self._conversations.follow(_user(machine), request.conversation_id, request.after)
            async with contextlib.aclosing(updates):
                async for update in updates:
                    await stream.send(update)

        await first_of(forward(), stream.closed())

    async def _stop(self, machine: Machine, request: chat.Stop) -> None:
        await self._conversations.stop(_user(machine), request.conversation_id)

    async def _approval(self, machine: Machine, request: chat.ShowApproval) -> chat.Approval:
        return await self._approvals.get(_user(machine), request.approval_id)

    async def _decide(self, machine: Machine, request: chat.Decide) -> None:
        approval = await self._approvals.get(_user(machine), request.approval_id)
        if approval.kind not in ("tool", "question") or not approval.conversation_id:
            raise ForbiddenError("This cannot be decided from inside the machine. Use the app or `roost approve`.")
        # A message that joins a turn does not count, since any command that the turn runs could send one.
        began, key = await self._approvals.began_turn(machine.user_id, approval.conversation_id), request.client_key
        if not (key and began and all(each == chat.signed_id(key, each.partition("-")[0]) for each in began)):
            raise ForbiddenError(
                "Inside the machine, only the `agent` that began this turn can answer. Use the app or `roost approve`."
            )
        await self._approvals.decide(machine.user_id, request.approval_id, Answer(request.allow, answer=request.answer))


def _user(machine: Machine) -> str:
    require_agent(machine)
    return machine.user_id
