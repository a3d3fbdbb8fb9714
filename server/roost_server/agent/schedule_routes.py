"""The routes of scheduled messages."""

from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import require_agent
from roost_server.agent.schedules import Schedules
from roost_server.agent.shapes import NewSchedule, Schedule, ScheduleChange
from roost_server.http.routing import Call, route
from roost_server.machines.machines import Machines
from roost_vm.link.messages.agent_chat import Receipt


class ScheduleRoutes:
    def __init__(self, schedules: Schedules, machines: Machines) -> None:
        self._schedules = schedules
        self._machines = machines

    @route("GET", "/api/v1/schedules")
    async def all(self, call: Call) -> list[Schedule]:
        """Your scheduled messages."""
        return await self._schedules.all(call.user.id)

    @route("POST", "/api/v1/schedules")
    async def add(self, call: Call, body: NewSchedule) -> Schedule:
        """Schedule a message, in your time zone."""
        if not body.machine:
            return await self._schedules.add(call.user.id, body)
        require_agent(machine := await self._machines.of(call.user.id, body.machine))
        return await self._schedules.add(call.user.id, body, machine_id=stored_id(machine))

    @route("PATCH", "/api/v1/schedules/{id}")
    async def update(self, call: Call, id: str, body: ScheduleChange) -> Schedule:
        """Change, pause or resume a schedule."""
        return await self._schedules.update(call.user.id, id, body)

    @route("POST", "/api/v1/schedules/{id}/run")
    async def run(self, call: Call, id: str) -> Receipt:
        """Send its message now, even if it is paused. Its times stay as they are."""
        return await self._schedules.run_now(call.user.id, id)

    @route("DELETE", "/api/v1/schedules/{id}")
    async def remove(self, call: Call, id: str) -> None:
        """Delete a schedule."""
        await self._schedules.remove(call.user.id, id)
