"""The `schedule` namespace."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec

from roost_harness.text import headline
from roost_server.agent.dispatch import stored_id
from roost_server.agent.schedules import Schedules
from roost_server.agent.shapes import NewSchedule, Schedule, ScheduleChange
from roost_server.tools.actions import Options, Use, about, action
from roost_server.tools.context import Context
from roost_vm.errors import NotFoundError

When = Annotated[str, about("Such as 'every weekday at 8am', 'tomorrow at 17:30' or 'in 2 hours'.", max_length=200)]
Text = Annotated[str, about("What the agent is told then.")]
Id = Annotated[str, about("As `schedule list` shows it.")]


class Add(Options):
    when: When
    text: Text
    here: Annotated[bool, about("Send it to this conversation, not to one of its own.")] = False


class Update(Options):
    id: Id
    when: When | None = None
    text: Text | None = None
    paused: Annotated[bool, about("Pause it; --no-paused resumes it.")] | None = None


class Remove(Options):
    id: Id


class Scheduled(msgspec.Struct):
    id: str
    when: str
    text: str
    paused: bool
    next: str | None
    conversation_id: str | None


class Scheduling:
    """Messages that are sent to the agent later, once or again and again, in the user's time zone."""

    def __init__(self, schedules: Schedules) -> None:
        self._schedules = schedules

    @action()
    async def list_(self, context: Context) -> list[Scheduled]:
        """Every schedule, with its next time."""
        return list(map(_shown, await self._schedules.all(context.user_id)))

    @action(task=Use.DELEGATED)
    async def add(self, context: Context, options: Add) -> Scheduled:
        """Schedule a message. It wakes the machine."""
        new = NewSchedule(options.when, options.text, context.conversation_id if options.here else None)
        here = stored_id(context.machine)
        return _shown(await self._schedules.add(context.user_id, new, context.conversation_id, here))

    @action(task=Use.DELEGATED)
    async def update(self, context: Context, options: Update) -> Scheduled:
        """Change, pause or resume a schedule."""
        change = ScheduleChange(options.when, options.text, options.paused)
        return _shown(await self._schedules.update(context.user_id, options.id, change, context.conversation_id))

    @action(task=Use.DELEGATED, asks=True)
    async def remove(self, context: Context, options: Remove) -> dict[str, str]:
        """Delete a schedule."""
        found = next((each for each in await self._schedules.all(context.user_id) if each.id == options.id), None)
        if not found:
            raise NotFoundError("There is no such schedule. See `tools schedule list`.")
        await context.approve(f"Delete the schedule “{headline(found.text, 80)}” ({found.when})")
        await self._schedules.remove(context.user_id, found.id)
        return {"removed": found.id}


def _shown(each: Schedule) -> Scheduled:
    moment = datetime.fromtimestamp(each.next_at, ZoneInfo(each.time_zone)) if each.next_at else None
    next_time = moment.isoformat(timespec="seconds") if moment else None
    return Scheduled(each.id, each.when, each.text, each.paused, next_time, each.conversation_id)
