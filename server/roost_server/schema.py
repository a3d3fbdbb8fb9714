"""The whole schema. A table joins it when its module is imported."""

import importlib
from pathlib import Path

from roost_server.store.base import Base

_ROOT = Path(__file__).parent
for tables in sorted(_ROOT.rglob("tables.py")):
    importlib.import_module(".".join(tables.relative_to(_ROOT.parent).with_suffix("").parts))

METADATA = Base.metadata
