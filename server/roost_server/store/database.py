"""The database: transactions run one at a time on a thread of their own, so the event loop never waits for a disk."""

import asyncio
import contextlib
import functools
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlalchemy.orm import Session

from roost_server.store.gateway_lock import fence, forbid_migration_under_a_gateway
from roost_server.store.migrate import TEXT_INDEX, migrate
from roost_server.store.reserve import Reserve
from roost_vm.errors import RoostError, UnavailableError

T = TypeVar("T")

SQLITE_FILE = "roost.db"
BUSY_SECONDS = 30
MERGE_PAGES = 200
"""Of the text index in one transaction, so that others get their turn."""
TURN_LOCK = int.from_bytes(b"roost")
"""Makes a command's transactions and the server's take turns on PostgreSQL, as SQLite's write lock does."""


class Database:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database")

    async def run(self, work: Callable[[Session], T]) -> T:
        """Run `work` as one transaction, which is on the disk when this returns. Rows stay readable afterwards.

        A transaction that has started is committed even if the caller is cancelled.
        """
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work)

    def _transact(self, work: Callable[[Session], T]) -> T:
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                if self.engine.dialect.name == "postgresql":
                    session.execute(select(func.pg_advisory_xact_lock(TURN_LOCK)))
                return work(session)
        except OperationalError as error:
            raise UnavailableError(f"The server's database failed: {error.orig}") from error

    async def scrub(self) -> None:
        """Leave nothing of deleted rows in SQLite's text index or its log. PostgreSQL reuses space when it vacuums."""

        def merge_index(pages: int, session: Session) -> bool:
            """Whether there was work to do. Only a merge takes out what was deleted; a negative count begins one."""
            changes = select(func.total_changes())
            before = session.execute(changes).scalar_one()
            session.execute(text(f"INSERT INTO {TEXT_INDEX}({TEXT_INDEX}, rank) VALUES ('merge', {pages})"))
            return bool(session.execute(changes).scalar_one() - before > 1)

        def empty_log() -> None:
            with contextlib.closing(self.engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
            file = Path(str(self.engine.url.database))
            Reserve(file.parent).fill(file)  # The log's share of the reserve went with it.

        if self.engine.dialect.name == "sqlite":
            pages = -MERGE_PAGES
            while await self.run(functools.partial(merge_index, pages)):
                pages = MERGE_PAGES
            await asyncio.get_running_loop().run_in_executor(self._thread, empty_log)

    def close(self) -> None:
        self._thread.shutdown()
        self.engine.dispose()


def open_database(state_dir: Path, url: str | None = None, term: int | None = None) -> Database:
    """Connect, and bring the schema up to date. A server on PostgreSQL gives its `term` of the gateways' lock."""
    engine = make_engine(state_dir, url)
    try:
        if term:
            fence(engine, term)
        elif url:
            forbid_migration_under_a_gateway(engine)
        migrate(engine, state_dir)
    except BaseException as error:
        engine.dispose()
        if isinstance(error, DatabaseError):
            cause = str(error.orig).strip().splitlines()[0]
            raise RoostError(f"Cannot open the database {engine.url.set(query={})}: {cause}") from None
        raise
    return Database(engine)


def make_engine(state_dir: Path, url: str | None = None) -> Engine:
    # Parameters are hidden because errors are logged, and rows hold messages and secrets.
    if url is None:
        path = state_dir / SQLITE_FILE
        Reserve(state_dir).make_room()
        path.touch(mode=0o600)
        engine = create_engine(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True
        )
        event.listen(engine, "connect", _tune_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
        return engine
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise RoostError("The setting database_url must look like postgresql://USER:PASSWORD@HOST/NAME.")
    try:
        from roost_server.store.postgres import postgres_engine
    except ImportError:
        raise RoostError("PostgreSQL needs roost's `postgres` extra: pip install '.[postgres]'.") from None
    return postgres_engine(parsed)


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions, so that they cover reads and DDL too.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # Taking the write lock at once makes a command that shares the file wait its turn, where taking it later fails.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
