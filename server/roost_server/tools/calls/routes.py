"""The route of the call log."""

from roost_harness.text import headline
from roost_server.http.routing import Call, route
from roost_server.tools.calls.log import PATH, CallLog, CallLogEntry


class CallRoutes:
    def __init__(self, call_log: CallLog) -> None:
        self._call_log = call_log

    @route("GET", PATH)
    async def page(self, call: Call) -> list[CallLogEntry]:
        """Your tool calls, newest first, 50 at a time. `?before=ID` gives the next ones."""
        return await self._call_log.page(call.user.id, headline(call.query("before") or "", 40))
