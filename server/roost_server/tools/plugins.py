"""The operator's own namespaces, found as Python entry points."""

import inspect
from importlib.metadata import entry_points

from roost_server.tools.actions import Namespace, namespace
from roost_vm.errors import RoostError

GROUP = "roost.tools"


def installed_namespaces() -> list[Namespace]:
    """An entry point's name is the namespace's. It points to a class with actions, or to an object of one."""
    found = []
    for point in entry_points(group=GROUP):
        try:
            holder = point.load()
            found.append(namespace(point.name, holder() if inspect.isclass(holder) else holder))
        except Exception as error:
            raise RoostError(f"Cannot load the namespace {point.name} from {point.value}: {error!r}") from error
        if not found[-1].actions:
            raise RoostError(f"The namespace {point.name} ({point.value}) has no method marked with @action().")
    return found
