"""A user's own move, from a sandbox to a container.

The first on a server builds Debian's image, which outlasts any request. So an upgrade is a task of the machine's, which
requests only wait for.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from roost_server.machines.disks.checkpoints import Waivers
from roost_server.machines.disks.moving import move
from roost_server.machines.host import Host
from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_vm.errors import ConflictError, ForbiddenError, RoostError

WAIT_SECONDS = 45
"""Less than proxies usually allow a request."""
DONE = "The machine is upgraded. It has sudo and apt now, and your home folder."

Record = Callable[[], Awaitable[object]]


async def upgrade(machine: Machine, host: Host[Machine], waivers: Waivers, record: Record) -> None:
    """Start one, or join the one under way, and wait a while for its end. `record` is called if it succeeds."""
    if not machine.upgrading:
        if machine.driver.name == "container":
            return
        if machine.driver.name != "sandbox":
            raise ConflictError(f"Only a sandbox can be upgraded. This machine is on the {machine.driver.name} driver.")
        if not host.settings.driver_upgrades:
            raise ForbiddenError("On this server only an admin can move a machine. Ask yours for a container.")
    task = machine.upgrading or machine.start_upgrade(_upgrade(machine, host, waivers, record))
    await asyncio.wait([task], timeout=WAIT_SECONDS)
    if task.done() and not task.cancelled() and (error := task.result()):
        raise error


async def _upgrade(machine: Machine, host: Host[Machine], waivers: Waivers, record: Record) -> RoostError | None:
    started, failure = time.monotonic(), None
    try:
        await host.drivers.ready_to_host("container")
        was_up = machine.state in (State.AWAKE, State.WAKING)
        await move(machine, host, "container", waivers)
        await record()
        if was_up:
            machine.wake_soon()
    except RoostError as error:
        failure = error
    if time.monotonic() - started > WAIT_SECONDS:  # Whoever asked may have put their phone away.
        machine.alert(f"The upgrade failed. {failure}" if failure else DONE)
    return failure
