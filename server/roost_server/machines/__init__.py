"""Each user's machines: starting them, putting them to sleep, and finding them again."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roost_server.machines.lifecycle import State
    from roost_server.machines.machine import Machine
    from roost_server.machines.machines import Machines

__all__ = ["Machine", "Machines", "State"]


def __getattr__(name: str) -> object:
    # On first use, so that client commands can import this package's shapes without the whole server.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{'lifecycle' if name == 'State' else name.lower()}"), name)
