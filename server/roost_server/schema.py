"""The whole schema. A table joins it when its module is imported."""

import importlib

from roost_server.store.base import Base

PACKAGES = (
    *("accounts", "browser", "egress", "fleet", "inbox", "machines", "memory"),
    *("operations", "previews", "push", "ssh", "terminals", "tools"),
)
for package in PACKAGES:
    importlib.import_module(f"roost_server.{package}.tables")

METADATA = Base.metadata
