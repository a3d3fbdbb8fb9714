"""Bringing a database to the schema of this release."""

import importlib
from pathlib import Path

from sqlalchemy import Engine

from roost_server.store.base import Base


def migrate(engine: Engine, state_dir: Path) -> None:
    for path in sorted(Path(__file__).parent.parent.glob("*/tables.py")):
        importlib.import_module(f"roost_server.{path.parent.name}.tables")
    Base.metadata.create_all(engine)
