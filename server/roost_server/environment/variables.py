"""Stores a user's plain environment variables, and keeps those of their hosted machines current."""

import asyncio
import contextlib
import re
from weakref import WeakValueDictionary

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from roost_server.egress.secrets import Secrets
from roost_server.environment.shapes import Variable, VariableChange
from roost_server.environment.tables import VariableRow
from roost_server.http.versions import require_version, version_of
from roost_server.machines.machine import Machine
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError
from roost_vm.link import Link
from roost_vm.link.messages.egress import BUNDLE_VARIABLES
from roost_vm.link.messages.variables import SetVariables

MAX_VARIABLES = 200
MAX_BYTES = 64 * 1024
SEND_SECONDS = 10
OLD_GUEST = "This machine has run since before roost had variables. Restart it to get yours."

# roost's own programs in the machine start with the same environment, and these would break them.
_RESERVED = re.compile(
    r"PATH|HOME|SHELL|USER|LOGNAME|BASH_ENV|SHELLOPTS|PYTHON(HOME|PATH)|GIT_CONFIG_SYSTEM|(LD|ROOST)_.*"
)


def check_variable(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.ASCII):
        raise RoostError(f"{name[:64]!a} cannot name a variable. Use letters, digits and underscores, as in NODE_ENV.")
    if name == "ANTHROPIC_API_KEY":
        raise RoostError(f"roost sets {name} itself, so that your key stays out of the machine. Set a model key.")
    if _RESERVED.fullmatch(name) or name in BUNDLE_VARIABLES:
        raise RoostError(f"roost's own programs in the machine depend on {name}. Export it in ~/.profile instead.")
    if "\0" in value:
        raise RoostError(f"The value of {name} has a NUL, which no variable can hold.")


class Variables:
    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db = db
        self._secrets = secrets
        self._linked: dict[str, tuple[Machine, Link]] = {}
        self._sending: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def of(self, user_id: str) -> list[Variable]:
        values = await self._db.run(lambda session: _values(session, user_id))
        taken = await self._placeholders(user_id) if values else set()
        return [Variable(name, value, version_of(value), name in taken) for name, value in sorted(values.items())]

    async def change(self, user_id: str, change: VariableChange) -> None:
        """All of it or nothing. No machine is woken: one that sleeps is told when it wakes."""
        taken = await self._placeholders(user_id)
        for name, value in change.set.items():
            check_variable(name, value)
            if name in taken:
                raise ConflictError(f"{name} holds a secret's placeholder. Remove that secret, or use another name.")
        await self._db.run(lambda session: _write(session, user_id, change))
        await self.refresh(user_id)

    async def refresh(self, user_id: str | None) -> None:
        """Update the user's running machines, or everyone's."""
        theirs = (each for each in self._linked.values() if user_id in (None, each[0].user_id))
        await asyncio.gather(*(self._update(*each) for each in theirs))

    async def prepare(self, machine: Machine, link: Link, cold: bool) -> None:
        """A computer that dials in has an environment of its own."""
        if machine.abilities.sleeps:
            self._linked = {key: each for key, each in self._linked.items() if not each[1].is_closed}
            self._linked[machine.id] = machine, link
            await self._send(machine, link, unless_empty=cold)

    async def _update(self, machine: Machine, link: Link) -> None:
        with contextlib.suppress(RoostError, TimeoutError):
            async with asyncio.timeout(SEND_SECONDS):
                await self._send(machine, link, unless_empty=False)

    async def _send(self, machine: Machine, link: Link, unless_empty: bool) -> None:
        async with self._sending.setdefault(machine.id, asyncio.Lock()):
            values = {each.name: each.value for each in await self.of(machine.user_id) if not each.overridden}
            if unless_empty and not values:
                return
            try:
                with link.open(SetVariables()) as stream:
                    await stream.send(values)
                    await stream.receive(None, limit=len("null"))
            except NotFoundError:
                if values:
                    machine.tell(OLD_GUEST)

    async def _placeholders(self, user_id: str) -> set[str]:
        return {secret.variable for secret in await self._secrets.of(user_id) if secret.variable}


def _values(session: Session, user_id: str) -> dict[str, str]:
    return {row.name: row.value for row in session.scalars(select(VariableRow).filter_by(user_id=user_id))}


def _write(session: Session, user_id: str, change: VariableChange) -> None:
    values = _values(session, user_id)
    for name, seen in change.versions.items():
        require_version(seen, version_of(values[name]) if name in values else "", f"The variable {name[:100]}")
    for name in dict.fromkeys(change.unset):
        if values.pop(name, None) is None:
            raise NotFoundError(f"You have no variable named {name[:64]!a}. Nothing was changed.")
        session.execute(delete(VariableRow).filter_by(user_id=user_id, name=name))
    values |= change.set
    if len(values) > MAX_VARIABLES or sum(len(f"{name}={values[name]}".encode()) for name in values) > MAX_BYTES:
        raise LimitError(f"The limit is {MAX_VARIABLES} variables, of {MAX_BYTES >> 10} KiB in all. Use a file.")
    for name, value in change.set.items():
        session.merge(VariableRow(user_id=user_id, name=name, value=value))
