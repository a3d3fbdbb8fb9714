"""Alembic's entry. A server hands it a connection; `alembic revision --autogenerate` gets a scratch database."""

import tempfile
from pathlib import Path

from alembic import context
from alembic.operations import Operations
from sqlalchemy import Connection, MetaData


def run(connection: Connection, metadata: MetaData | None = None) -> None:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, transactional_ddl=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    from roost_server.schema import METADATA
    from roost_server.store.database import make_engine

    with tempfile.TemporaryDirectory() as folder, make_engine(Path(folder)).begin() as scratch:
        context.configure(scratch)
        for script in reversed(list(context.script.walk_revisions())):
            with Operations.context(context.get_context()):
                script.module.upgrade()
        context.get_context().stamp(context.script, "heads")
        run(scratch, METADATA)
