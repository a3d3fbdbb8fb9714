"""Copying every row from one database to another, of either kind. Both must have this release's schema."""

from pathlib import Path

from sqlalchemy import URL, Connection, Engine, Table, create_engine, func, select

from roost_server.schema import METADATA
from roost_server.store.migrate import BATCH_ROWS, copy_as_sqlite, migrate


def export_database(source: Engine, file: Path) -> None:
    """Write the database, as it is at one moment, to a new SQLite file. Writers are not held up."""
    if source.dialect.name == "sqlite":
        copy_as_sqlite(source, file)
        return
    target = create_engine(URL.create("sqlite", database=str(file)))
    try:
        migrate(target, file.parent)
        copy_rows(source.execution_options(isolation_level="REPEATABLE READ"), target)
    finally:
        target.dispose()


def copy_rows(source: Engine, target: Engine) -> None:
    """Replace the target's rows with the source's, in one transaction."""
    with source.connect() as reading, target.begin() as writing:
        for table in reversed(METADATA.sorted_tables):
            writing.execute(table.delete())
        for table in METADATA.sorted_tables:
            for rows in reading.execute(select(table).execution_options(yield_per=BATCH_ROWS)).mappings().partitions():
                writing.execute(table.insert(), [dict(row) for row in rows])
            if target.dialect.name == "postgresql":
                _continue_numbering(writing, table)


def _continue_numbering(connection: Connection, table: Table) -> None:
    if (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(select(func.setval(sequence, func.coalesce(func.max(column), 0) + 1, False)))
