"""The keeper: the process that stands by, holds the lock, and runs the gateway in a child for as long as it does.

Each renewal moves the child's deadline. If the keeper is cut from the database, or either process is frozen, the
kernel kills the child before the lock lapses. To the rest of roost that is a crash, and the keeper stands by again.
"""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from roost_server.standby.deadline import Deadline
from roost_server.standby.fitness import require_same
from roost_server.standby.holding import Term, take_or_refuse, try_to_take
from roost_server.standby.lapse import HOLD_SECONDS, LOOK_SECONDS, RENEW_SECONDS, Watch, now
from roost_server.store.gateway_lock import GatewayLock, LockRow
from roost_vm.errors import RoostError, UnavailableError

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
RETRY_SECONDS = 2
"""After a gateway has failed, so that another standby gets the first try."""

Gateway = Callable[[int, Callable[[], None]], None]
"""Serves in a term until it is signalled to stop, and calls the function once it answers."""


class Keeper:
    """It forks, so its process must have no other thread. It calls `ready` once it stands by or its child answers."""

    def __init__(self, lock: GatewayLock, setup: dict[str, str], gateway: Gateway, ready: Callable[[], None]) -> None:
        self._lock = lock
        self._setup = setup
        self._gateway = gateway
        self._ready = ready
        self._child: BaseProcess | None = None
        self._stopping = False
        self._has_answered = False
        self._ended_term: int | None = None
        self._said = ""

    def run(self, standby: bool) -> int:
        """Return the exit status. Without `standby`, a gateway that cannot start is not tried again."""
        for number in STOP_SIGNALS:
            signal.signal(number, self._stop)
        if standby:
            self._ready()
        term = self._stand_by() if standby else take_or_refuse(self._lock, self._setup)
        while True:
            status = self._serve(term)
            if self._stopping or status == 0 or (status > 0 and not (standby or self._has_answered)):
                return max(status, 0)
            if status == -signal.SIGKILL:
                log.warning("The gateway was killed, as it is after %d s without a renewal of its lock.", HOLD_SECONDS)
            else:
                log.error("The gateway failed, and is tried again unless another takes over.")
                time.sleep(RETRY_SECONDS)
            term = self._stand_by()

    def _stop(self, *_: object) -> None:
        if self._child is None:
            sys.exit(0)
        self._stopping = True
        self._child.terminate()

    def _say(self, news: str) -> None:
        if news != self._said:
            self._said = news
            log.info("%s", news)

    def _stand_by(self) -> Term:
        watch = Watch()
        while True:
            try:
                row = self._lock.read()
                is_free = watch.is_free(row, now()) or row.term == self._ended_term
                require_same(self._setup, row, self._lock.revision())
                if (hindrance := _hindrance(row)) or not is_free:
                    self._say(f"roost is standing by. {hindrance or f'The gateway on {row.holder} is in charge.'}")
                elif term := try_to_take(self._lock, row, self._setup):
                    self._say(f"Taking over, in term {term.number}.")
                    return term
            except UnavailableError as error:
                self._say(f"roost is standing by. {error}")
            time.sleep(LOOK_SECONDS)

    def _serve(self, term: Term) -> int:
        """Return the child's exit status. The lock is released only once the child has gone."""
        context = multiprocessing.get_context("fork")
        near, far = context.Pipe()
        child = context.Process(target=_be_gateway, args=(self._gateway, term, far, near), name="gateway")
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        child.start()
        self._child = child
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        far.close()
        try:
            with near, contextlib.suppress(EOFError, ConnectionError):
                while child.is_alive():
                    self._renew(term.number, child, near)
                    if near in wait([near, child.sentinel], RENEW_SECONDS):
                        self._has_answered = near.recv()
                        self._ready()
        finally:
            child.join()
        self._child, self._ended_term = None, term.number
        self._lock.release(term.number)
        assert child.exitcode is not None
        return child.exitcode

    def _renew(self, term: int, child: BaseProcess, deadlines: Connection) -> None:
        asked_at = now()
        try:
            if self._lock.renew(term):
                deadlines.send(asked_at + HOLD_SECONDS)
            else:
                child.kill()
        except UnavailableError as error:
            log.warning("The lock was not renewed. %s", error)


def _hindrance(row: LockRow) -> str | None:
    if not row.setup:  # A release from before the lock may be running, or this is the wrong database.
        return "No fleet's gateway has been in charge of this database yet: start the first without --standby."
    if row.holder and not row.yields:
        return f"The server on {row.holder} is not a fleet's gateway, so it is followed only once it stops by itself."
    return None


def _be_gateway(gateway: Gateway, term: Term, keeper: Connection, keepers_end: Connection) -> None:
    deadline = Deadline(term.ends_at)
    keepers_end.close()

    def follow() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                deadline.move(keeper.recv())
        os.kill(os.getpid(), signal.SIGKILL)  # The keeper has died.

    threading.Thread(target=follow, name="deadline", daemon=True).start()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        gateway(term.number, lambda: keeper.send(True))
    except RoostError as error:
        log.error("%s", error)
        sys.exit(1)
