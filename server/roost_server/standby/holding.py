"""Taking the lock, and holding it in a server that has no keeper."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from roost_server.settings import Settings
from roost_server.standby.fitness import open_lock
from roost_server.standby.lapse import HOLD_SECONDS, LOOK_SECONDS, RENEW_SECONDS, Watch, now
from roost_server.store.gateway_lock import GatewayLock, LockRow
from roost_vm.errors import ConflictError, UnavailableError

log = logging.getLogger(__name__)


class Term(NamedTuple):
    number: int
    ends_at: float
    """Unless it is renewed."""


def try_to_take(lock: GatewayLock, seen: LockRow, setup: dict[str, str] | None) -> Term | None:
    asked_at = now()
    number = lock.take(seen, setup)
    return Term(number, asked_at + HOLD_SECONDS) if number else None


def take_or_refuse(lock: GatewayLock, setup: dict[str, str] | None) -> Term:
    """After a crash this waits for the lock to lapse. A holder that lives is an error."""
    watch = Watch()
    while True:
        row = lock.read()
        if watch.is_free(row, now()):
            if term := try_to_take(lock, row, setup):
                return term
        elif watch.has_seen_life:
            raise ConflictError(
                f"The gateway on {row.holder} is in charge of this database. Run the operator's commands there. "
                "To start a second gateway that waits for its turn, run `roost up --standby`."
            )
        time.sleep(LOOK_SECONDS)


@contextlib.asynccontextmanager
async def holding_lock(settings: Settings) -> AsyncIterator[int]:
    """Give the term. The server sits out a lost database, so no standby takes the lock until it is released."""
    with await asyncio.to_thread(open_lock, settings) as lock:
        term = (await asyncio.to_thread(take_or_refuse, lock, None)).number
        done = threading.Event()
        renewing = threading.Thread(target=_renew, args=(lock, term, done), name="lock", daemon=True)
        renewing.start()
        try:
            yield term
        finally:
            done.set()
            await asyncio.to_thread(renewing.join)


def _renew(lock: GatewayLock, term: int, done: threading.Event) -> None:
    while not done.wait(RENEW_SECONDS):
        with contextlib.suppress(UnavailableError):
            if not lock.renew(term):
                log.error("Another gateway has taken over the database, and this one can no longer use it. Stop it.")
                return
    lock.release(term)
