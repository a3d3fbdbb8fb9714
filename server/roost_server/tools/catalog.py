"""Which namespaces a user has."""

import re
from collections.abc import Awaitable, Callable, Sequence

from roost_server.tools.actions import Namespace
from roost_vm.errors import ConflictError, RoostError

RESERVED = ("help", "async")
_NAME = re.compile(r"[a-z][a-z0-9-]{0,31}")

Source = Callable[[str], Awaitable[Sequence[Namespace]]]
"""Takes a user's id, and gives namespaces that depend on the user. It is asked at each command, so it is quick."""


class Catalog:
    def __init__(self) -> None:
        self.sources: list[Source] = []
        self._shared: dict[str, Namespace] = {}
        self._taken = set(RESERVED)

    def add(self, namespace: Namespace) -> None:
        self.reserve(namespace.name)
        self._shared[namespace.name] = namespace

    def reserve(self, name: str) -> None:
        """Keep a name for a source that gives it to every user."""
        self.check_name(name)
        self._taken.add(name)

    def check_name(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise RoostError("A namespace's name is up to 32 lower-case letters, digits and hyphens, a letter first.")
        if name in self._taken:
            raise ConflictError(f"There is already a namespace called {name}. Choose another name.")

    async def of(self, user_id: str) -> dict[str, Namespace]:
        found = dict(self._shared)
        for source in self.sources:
            for namespace in await source(user_id):
                found.setdefault(namespace.name, namespace)
        return dict(sorted(found.items()))
