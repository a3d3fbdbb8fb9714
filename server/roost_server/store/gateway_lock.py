"""The row in PostgreSQL that says which gateway is in charge, and the fence that shuts earlier ones out.

Each taking of the lock begins a term. Its holder counts up `beat` to show that it lives, so no two clocks are ever
compared. PostgreSQL's own locks would not do: they end with a connection, and the gateway behind it may not.

The table is outside the schema and the backups. It is used before any migration, and by two releases at once.
"""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Engine, event, inspect, text

from roost_server.store.migrate import HEAD, LOCK_TABLE, revision_of
from roost_vm.errors import ConflictError, UnavailableError

ANSWER_SECONDS = 5
CREATION_LOCK = int.from_bytes(b"gateway")
CREATE = f"""
    SELECT pg_advisory_xact_lock({CREATION_LOCK});
    CREATE TABLE IF NOT EXISTS {LOCK_TABLE} (
        term bigint PRIMARY KEY, beat bigint NOT NULL, holder text, yields boolean NOT NULL, setup jsonb NOT NULL
    );
    INSERT INTO {LOCK_TABLE} SELECT 0, 0, NULL, false, '{{}}' WHERE NOT EXISTS (SELECT FROM {LOCK_TABLE})
"""
END_EARLIER_TERMS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND substring(application_name FROM '^roost gateway ([0-9]+)$')::bigint < %s
"""


class LockRow(NamedTuple):
    term: int
    beat: int
    holder: str | None
    """Its host's name, or None once it has let go."""
    yields: bool
    """The holder is sure to be ended when it cannot renew the lock."""
    setup: dict[str, str]
    """What the next gateway must have in common with the last that yields. Empty until there has been one."""


class GatewayLock:
    """Each call is one statement on a connection of the lock's own. It blocks, or raises `UnavailableError`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Any = None

    def create(self) -> None:
        self.query(CREATE)

    def read(self) -> LockRow:
        return LockRow(*self.query(f"SELECT term, beat, holder, yields, setup FROM {LOCK_TABLE}")[0])

    def revision(self) -> str | None:
        found = self.query("SELECT version_num FROM alembic_version") if self.has_table("alembic_version") else []
        return found[0][0] if found else None

    def has_table(self, name: str) -> bool:
        return self.query("SELECT to_regclass(%s)", name)[0][0] is not None

    def take(self, seen: LockRow, setup: Mapping[str, str] | None) -> int | None:
        """Begin a term and return it, unless the lock was renewed or taken since it was `seen`.

        Only a gateway that yields gives its `setup`. Any other holder leaves the last one in place.
        """
        change = f"UPDATE {LOCK_TABLE} SET term = term + 1, holder = %s, yields = %s, setup = %s"
        values = socket.gethostname(), setup is not None, json.dumps(setup or seen.setup), seen.term, seen.beat
        return seen.term + 1 if self.query(f"{change} WHERE term = %s AND beat = %s RETURNING 1", *values) else None

    def renew(self, term: int) -> bool:
        """Whether the term still lasts."""
        return bool(self.query(f"UPDATE {LOCK_TABLE} SET beat = beat + 1 WHERE term = %s RETURNING 1", term))

    def release(self, term: int) -> None:
        """The caller has stopped acting. If the database is away, the lock lapses instead."""
        with contextlib.suppress(UnavailableError):
            self.query(f"UPDATE {LOCK_TABLE} SET holder = NULL WHERE term = %s", term)

    def query(self, statement: str, *values: object) -> list[Any]:
        dialect, url = self._engine.dialect, self._engine.url
        try:
            if self._connection is None:
                arguments, options = dialect.create_connect_args(url)
                own = {"autocommit": True, "connect_timeout": ANSWER_SECONDS, "application_name": "roost lock"}
                self._connection = dialect.connect(*arguments, **{**options, **own})
            with _cut_after(ANSWER_SECONDS, self._connection.fileno()):
                cursor = self._connection.execute(statement, values or None)
            return list(cursor) if cursor.description else []
        except dialect.loaded_dbapi.Error as error:
            self.close()
            cause = str(error).strip().splitlines()[0]
            raise UnavailableError(f"Cannot open the database {url.set(query={})}: {cause}") from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


@contextlib.contextmanager
def _cut_after(seconds: float, descriptor: int) -> Iterator[None]:
    """libpq has no time limit for an answer, and waits for ever on a network that has gone silent."""

    def cut() -> None:
        with contextlib.suppress(OSError):
            wire.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(descriptor)) as wire:
        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def fence(engine: Engine, term: int) -> None:
    """Let the engine connect only while `term` lasts, and have it end the connections of earlier terms.

    One of those may be in the middle of a transaction that nobody will finish, which would hold up all others.
    """

    def admit(connection: Any, _: object) -> None:
        connection.execute(f"SET application_name = 'roost gateway {term}'")
        connection.commit()  # Named before it looks, so that a later term either finds it or is seen by it.
        if connection.execute(f"SELECT term FROM {LOCK_TABLE}").fetchone() != (term,):
            raise UnavailableError("Another gateway has taken over from this one.")
        connection.execute(END_EARLIER_TERMS, (term,))
        connection.commit()

    event.listen(engine, "connect", admit)


def forbid_migration_under_a_gateway(engine: Engine) -> None:
    """For a command that opens the database beside the gateway, perhaps from a standby that was upgraded first."""
    with engine.connect() as connection:
        if (revision_of(connection) or HEAD) >= HEAD or not inspect(connection).has_table(LOCK_TABLE):
            return
        if holder := connection.scalar(text(f"SELECT holder FROM {LOCK_TABLE}")):
            raise ConflictError(
                f"The gateway on {holder} runs an older roost, and this one would change the database under it. "
                "Run the command there, or first let a gateway of this release take over."
            )
