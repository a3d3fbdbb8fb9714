"""The one place that puts a guest together."""

from collections.abc import Callable
from pathlib import Path

from roost_vm.guest import capture as port_capture
from roost_vm.guest import (
    commands,
    files,
    host_socket,
    launchers,
    memory_kills,
    ports,
    sockets,
    terminals,
    tools,
    variables,
)
from roost_vm.guest.guest import Guest
from roost_vm.guest.space import UserSpace
from roost_vm.guest.supervisor import supervisor


async def build_guest(
    space: UserSpace, runtime_dir: Path, *, capture: bool, is_starting: Callable[[], bool] = lambda: False
) -> Guest:
    """`capture` is for machines with no network of their own, whose names and ports lead to the host.

    While `is_starting` holds, a visit to a closed port waits, as it does for a service.
    """
    runtime_dir.mkdir(parents=True, exist_ok=True)
    guest = Guest(space, runtime_dir)
    commands.install(guest)
    launchers.install(guest)
    await host_socket.install(guest)
    terminals.install(guest)
    files.install(guest)
    variables.install(guest)
    sockets.install(guest)
    services = supervisor.install(guest)
    ports.install(guest, lambda port: services.may_open(port) or is_starting())
    await tools.install(guest)
    if capture:
        await port_capture.install(guest)
        memory_kills.install(guest)
    return guest
