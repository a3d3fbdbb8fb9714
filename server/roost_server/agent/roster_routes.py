"""The routes of the list of agents."""

from roost_server.accounts.audit import AuditLog
from roost_server.conversations import roster
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.shapes import Agent, NewAgent
from roost_server.http.routing import Call, route

PATH = "/api/v1/agents"


class RosterRoutes:
    def __init__(self, log: ConversationLog, audit: AuditLog) -> None:
        self._log = log
        self._audit = audit

    @route("GET", PATH)
    async def all(self, call: Call) -> list[Agent]:
        """The agents that can answer in your conversations."""
        return await self._log.run(lambda change: roster.listed(change.session, call.user.id))

    @route("POST", PATH)
    async def add(self, call: Call, body: NewAgent) -> Agent:
        """Add a program in your machine that speaks the Agent Client Protocol, by the command that starts it."""
        agent = await self._log.run(lambda change: roster.add(change.session, call.user.id, body))
        await self._audit.record_call(call, "agent.added", agent.name)
        return agent

    @route("DELETE", f"{PATH}/{{name}}")
    async def remove(self, call: Call, name: str) -> None:
        """Remove one that you added. Its conversations and its files stay."""

        def remove(change: Change) -> None:
            roster.remove(change.session, call.user.id, name)
            change.stale.add((call.user.id, "/api/v1/agent"))

        await self._log.run(remove)
        await self._audit.record_call(call, "agent.removed", name)
