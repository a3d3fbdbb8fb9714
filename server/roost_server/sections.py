"""Every section of settings that the server has."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from roost_server.settings import Settings, read_settings


def _sections() -> list[type[msgspec.Struct]]:
    found = []
    for path in sorted(Path(__file__).parent.glob("*/settings.py")):
        module = importlib.import_module(f"roost_server.{path.parent.name}.settings")
        found += [
            kind
            for name, kind in vars(module).items()
            if name.endswith("Settings") and kind.__module__ == module.__name__
        ]
    return found


SECTIONS = _sections()


def load_settings(environment: Mapping[str, str] = os.environ, /, **flags: object) -> Settings:
    return read_settings(SECTIONS, flags, environment)
