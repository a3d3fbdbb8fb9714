"""The route of the call log."""

from roost_harness.text import headline
from roost_server.gateway.routing import Call, route
from roost_server.tools.journal import PATH, Entry, Journal


class CallRoutes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    @route("GET", PATH)
    async def page(self, call: Call) -> list[Entry]:
        """Your tool calls, newest first, 50 at a time. `?before=ID` gives the next ones."""
        return await self._journal.page(call.user.id, headline(call.query("before") or "", 40))
