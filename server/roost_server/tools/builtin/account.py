"""The `account` namespace."""

from datetime import datetime
from typing import Annotated

import msgspec

from roost_server.accounts.accounts import Accounts
from roost_server.machines.shapes import Resources
from roost_server.tools.actions import Options, Use, about, action
from roost_server.tools.context import Context


class Profile(msgspec.Struct):
    name: str
    time_zone: str
    now: str
    devices: list[str]
    driver: str
    resources: Resources


class SetTimeZone(Options):
    zone: Annotated[str, about("Such as Europe/Lisbon.", max_length=64)]


class Account:
    """The user's account on this roost server."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    @action()
    async def show(self, context: Context) -> Profile:
        """The user's name, local time and devices, and the machine's size."""
        user, machine = await self._accounts.user(context.user_id), context.machine.view()
        devices = [device.name for device in await self._accounts.devices(user.id)]
        now = datetime.now(user.zone).isoformat(timespec="seconds")
        return Profile(user.name, user.zone.key, now, devices, machine.driver, machine.resources)

    @action(task=Use.UNAVAILABLE, approval="Set your time zone to {zone}")
    async def set_time_zone(self, context: Context, options: SetTimeZone) -> Profile:
        """Change the user's time zone. Schedules follow it."""
        await self._accounts.update_user(context.user_id, time_zone=options.zone)
        return await self.show(context)
