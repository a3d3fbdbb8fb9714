"""Bringing a database to the schema of this release."""

import contextlib
from pathlib import Path

from sqlalchemy import URL, Column, Connection, Engine, MetaData, Table, create_engine, inspect, text

from roost_vm.errors import RoostError

SCRIPTS = Path(__file__).with_name("migrations")
HEAD = max(script.name[:4] for script in SCRIPTS.glob("versions/[0-9]*.py"))
"""The newest migration. Taking it from the files' names spares every start the import of Alembic."""
BATCH_ROWS = 200
TEXT_INDEX = "passage_index"
"""A virtual table that only SQLite has. It keeps its data in more tables, whose names start so."""
LOCK_TABLE = "gateway_lock"
"""Only PostgreSQL has it, and no migration makes it."""


def is_declared(name: str | None, kind: str, _: object) -> bool:
    """For Alembic, when it compares a database with the declared tables."""
    return not (kind == "table" and name and name.startswith((TEXT_INDEX, LOCK_TABLE)))


def migrate(engine: Engine, state_dir: Path, scripts: Path = SCRIPTS, head: str = HEAD) -> None:
    """Copy the database to `roost.db.before-HEAD`, then upgrade it in one transaction. One that is newer is refused."""
    with engine.connect() as connection:
        found = revision_of(connection)
    if found == head:
        return

    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    if found:
        if found not in {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}:
            raise RoostError(
                f"The database is at schema {found}, from a newer roost than this one, which knows {head}. "
                "Upgrade roost, or restore a backup."
            )
        copy_as_sqlite(engine, state_dir / f"roost.db.before-{head}")
    with engine.connect() as connection:
        # SQLite alters a table by copying it and dropping the original, which would cascade to other tables' rows.
        sqlite = connection.connection.cursor() if engine.dialect.name == "sqlite" else None
        if sqlite:
            sqlite.execute("PRAGMA foreign_keys=OFF")
        try:
            with connection.begin():
                config.attributes["connection"] = connection
                command.upgrade(config, head)
        finally:
            if sqlite:
                sqlite.execute("PRAGMA foreign_keys=ON")


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def copy_as_sqlite(source: Engine, file: Path) -> None:
    """Write the database, whatever its schema, as it is at one moment. Of PostgreSQL's, only tables and rows go."""
    file.unlink(missing_ok=True)
    file.touch(mode=0o600)
    if source.dialect.name == "sqlite":
        with contextlib.closing(source.raw_connection()) as raw:
            raw.cursor().execute("VACUUM INTO ?", (str(file),))
        return
    target = create_engine(URL.create("sqlite", database=str(file)))
    with source.execution_options(isolation_level="REPEATABLE READ").connect() as reading, target.begin() as writing:
        found = MetaData()
        found.reflect(reading)
        for table in found.tables.values():
            copy = Table(table.name, MetaData(), *(Column(each.name, each.type.as_generic()) for each in table.columns))
            copy.create(writing)
            for rows in reading.execute(table.select().execution_options(yield_per=BATCH_ROWS)).mappings().partitions():
                writing.execute(copy.insert(), [dict(row) for row in rows])
    target.dispose()
