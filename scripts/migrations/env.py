"""Alembic's entry for `alembic revision --autogenerate`: compares the tables with a scratch database."""

import tempfile
from pathlib import Path

from alembic import context

from roost_server.schema import METADATA
from roost_server.store.database import open_database

with tempfile.TemporaryDirectory() as folder, open_database(Path(folder)).engine.begin() as scratch:
    context.configure(scratch, target_metadata=METADATA, render_as_batch=True)
    context.run_migrations()
