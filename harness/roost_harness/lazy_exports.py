"""Makes the SDK's packages import what they re-export only when it is asked for.

Importing `anthropic` as it is loads thousands of modules, nearly all of them types that the harness never uses. That
takes seconds, and a minute under emulation. Only the harness's own process in a machine calls `install`.
"""

import importlib
import importlib.abc
import importlib.machinery
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

PACKAGES = re.compile(r"anthropic(\.types(\..+)?)?")
_IMPORT = re.compile(r"^from (\.[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class _LazyExports(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if PACKAGES.fullmatch(name) else None
        if spec and spec.submodule_search_locations:
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        imports = _IMPORT.findall(Path(str(module.__file__)).read_text())
        homes = {name: home for home, names in imports for name in re.findall(r"\w+", names)}

        def load(name: str) -> object:
            if name not in homes:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(importlib.import_module(homes[name], module.__name__), name)

        vars(module)["__getattr__"] = load


def install() -> None:
    sys.meta_path.insert(0, _LazyExports())
