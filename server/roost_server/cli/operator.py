"""What the commands that run on the server itself share. They work whether or not `roost up` is running."""

import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import uvloop

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.control import control_link
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database, open_database
from roost_server.store.disk import make_state_dir
from roost_server.store.settings import StoreSettings
from roost_vm.link import Link

T = TypeVar("T")


@dataclass(frozen=True)
class Operator:
    """The database, open beside any server that runs on it."""

    settings: Settings
    db: Database
    accounts: Accounts

    async def record(self, action: str, detail: str) -> None:
        await AuditLog(self.db).record("operator", action, detail)


def as_operator(work: Callable[[Operator], Coroutine[Any, Any, T]]) -> T:
    settings = load_settings()
    make_state_dir(settings.state_dir)
    with contextlib.closing(open_database(settings.state_dir, settings.section(StoreSettings).database_url)) as db:
        return uvloop.run(work(Operator(settings, db, Accounts(db, Cipher.load(settings.state_dir)))))


@contextlib.asynccontextmanager
async def server_link(settings: Settings) -> AsyncIterator[Link]:
    """A link to the running server's control services, or to those of one opened for the occasion."""
    async with control_link(settings.state_dir) as link:
        if link:
            yield link
            return
    from roost_server.assembly import open_server

    async with open_server(settings), control_link(settings.state_dir) as link:
        assert link
        yield link
