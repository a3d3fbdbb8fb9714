"""Finding the file that a path means, when its name has characters that look like others. These functions block."""

import os
import unicodedata
from pathlib import Path

from roost_vm.errors import ConflictError

_PLAIN = (
    dict.fromkeys(map(ord, "\u2018\u2019\u02bc"), "'")
    | dict.fromkeys(map(ord, "\u201c\u201d\u201e"), '"')
    | dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-")
)


def find(path: Path) -> Path:
    """At each step the exact name, or else the only one that looks like it. What matches nothing stays as it is."""
    if os.path.lexists(path):
        return path
    folder = find(path.parent)
    if os.path.lexists(exact := folder / path.name) or not (folder.is_dir() and os.access(folder, os.R_OK)):
        return exact
    wanted = _looks(path.name)
    alike = sorted(each.name for each in folder.iterdir() if _looks(each.name) == wanted)
    if len(alike) > 1:
        listed = ", ".join(f"{name} ({name!a})" for name in alike)
        raise ConflictError(f"{exact} does not exist, and several names look like it: {listed}. Give one exactly.")
    return folder / alike[0] if alike else exact


def find_to_replace(path: Path) -> Path:
    """A file that only looks like the one named is neither overwritten nor given a twin."""
    found = find(path)
    if unicodedata.normalize("NFC", found.name) != unicodedata.normalize("NFC", path.name):
        raise ConflictError(
            f"{path} does not exist, but {found.name} ({found.name!a}) does. Give that name exactly to replace it."
        )
    return found


def _looks(name: str) -> str:
    """NFKC joins accents to their letters and makes odd spaces plain. Category Cf is invisible."""
    if name.isascii():
        return name
    visible = "".join(each for each in name if unicodedata.category(each) != "Cf")
    return unicodedata.normalize("NFKC", visible).translate(_PLAIN)
