"""Alembic's entry for `alembic revision --autogenerate`: compares the tables with a scratch database."""

import tempfile
from pathlib import Path

from alembic import context

from roost_server.schema import METADATA
from roost_server.store.database import open_database
from roost_server.store.migrate import is_declared

with tempfile.TemporaryDirectory() as folder, open_database(Path(folder)).engine.begin() as scratch:
    context.configure(scratch, target_metadata=METADATA, render_as_batch=True, include_name=is_declared)
    context.run_migrations()
