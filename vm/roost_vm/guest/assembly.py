"""The one place that puts a guest together."""

import importlib
import inspect
from pathlib import Path

from roost_vm.guest import commands, host_socket, launchers
from roost_vm.guest.guest import Guest
from roost_vm.guest.space import UserSpace


async def build_guest(space: UserSpace, runtime_dir: Path, *, capture: bool) -> Guest:
    """`capture` is for machines with no network of their own, whose names and port 443 lead to the host."""
    runtime_dir.mkdir(parents=True, exist_ok=True)
    guest = Guest(space, runtime_dir)
    commands.install(guest)
    launchers.install(guest)
    await host_socket.install(guest)
    for name in ("terminals", "files", "ports", "tools", *(["capture"] if capture else [])):
        try:
            install = importlib.import_module(f"roost_vm.guest.{name}").install
        except (ModuleNotFoundError, AttributeError):
            continue
        if inspect.isawaitable(result := install(guest)):
            await result
    return guest
