"""Gives a sandbox a copy of roost's guest code that lasts as long as it does, whatever an upgrade replaces."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from roost_vm.drivers.sandbox.layout import Bind

TARGETS = "/opt/roost/code/"


def copy_code(binds: Sequence[Bind], folder: Path) -> list[Bind]:
    """Return `binds`, with the code's leading to a copy in `folder`."""
    copies = {bind: Bind(folder / bind.source.name, bind.target) for bind in binds if bind.target.startswith(TARGETS)}
    try:
        for original, copy in copies.items():
            shutil.copytree(original.source, copy.source, copy_function=_link_or_copy)
    except OSError:  # On a full disk the machine must still start, so that its user can delete files.
        shutil.rmtree(folder, ignore_errors=True)
        return list(binds)
    return [copies.get(bind, bind) for bind in binds]


def _link_or_copy(source: str, target: str) -> None:
    """pip and git replace a file and never write into it, so a hard link keeps the old content."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
