"""The routes of approvals and of "always allow" rules."""

from roost_server.conversations.approvals import Approvals
from roost_server.conversations.shapes import Answer, NewRule, Rule
from roost_server.http.routing import Call, route
from roost_vm.link.messages.agent_chat import Approval


class ApprovalRoutes:
    def __init__(self, approvals: Approvals) -> None:
        self._approvals = approvals

    @route("GET", "/api/v1/approvals")
    async def pending(self, call: Call) -> list[Approval]:
        """The approvals and questions that wait for you, oldest first."""
        return await self._approvals.pending(call.user.id, call.query("conversation"))

    @route("GET", "/api/v1/approvals/{id}")
    async def get(self, call: Call, id: str) -> Approval:
        """One approval, decided or not."""
        return await self._approvals.get(call.user.id, id)

    @route("POST", "/api/v1/approvals/{id}")
    async def decide(self, call: Call, id: str, body: Answer) -> Approval:
        """Decide an approval or answer a question. Only the first decision counts."""
        return await self._approvals.decide(call.user.id, id, body)

    @route("GET", "/api/v1/rules")
    async def rules(self, call: Call) -> list[Rule]:
        """What you always allow."""
        return await self._approvals.rules(call.user.id)

    @route("POST", "/api/v1/rules")
    async def add_rule(self, call: Call, body: NewRule) -> Rule:
        """Always allow something."""
        return await self._approvals.add_rule(call.user.id, body)

    @route("DELETE", "/api/v1/rules/{id}")
    async def remove_rule(self, call: Call, id: str) -> None:
        """Be asked about it again."""
        await self._approvals.remove_rule(call.user.id, id)
