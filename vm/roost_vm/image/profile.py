"""Profiles: what an operator adds to the standard image."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from roost_vm.decoding import decode
from roost_vm.errors import NotFoundError, RoostError

DEFAULT = "default"
BUILT_IN = Path(__file__).parent / "profiles"
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
Package = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][a-z0-9+.-]+$")]


@dataclass(frozen=True)
class Profile:
    name: str = DEFAULT
    packages: tuple[str, ...] = ()
    setup: str = ""
    """A script that runs as root in the new root, after the packages are installed."""
    skills: Path | None = None
    """A folder of skills, added to the built-in ones."""
    systemd: bool = False


class _ProfileFile(msgspec.Struct, forbid_unknown_fields=True):
    packages: tuple[Package, ...] = ()
    systemd: bool = False


class Profiles:
    """Each is a folder with any of `profile.toml`, `setup.sh` and `skills/`. The operator's hide the built-in ones."""

    def __init__(self, *folders: Path) -> None:
        self._folders: Sequence[Path] = (*folders, BUILT_IN)

    def names(self) -> list[str]:
        found = {each.name for folder in self._folders for each in folder.glob("*/") if NAME.fullmatch(each.name)}
        return sorted(found | {DEFAULT})

    def folder(self, name: str) -> Path | None:
        """The default has none, unless the operator made one."""
        return next((each / name for each in self._folders if (each / name).is_dir()), None)

    def load(self, name: str) -> Profile:
        if name not in (names := self.names()):
            raise NotFoundError(f"There is no image profile named {name!r}. The profiles are: {', '.join(names)}.")
        folder = self.folder(name)
        if folder is None:
            return Profile()
        text = _read_text(folder / "profile.toml")
        try:
            described = msgspec.convert(tomllib.loads(text), _ProfileFile)
        except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
            hint = "" if text.isascii() else " Make sure that it has plain quotes and spaces."
            raise RoostError(f"{folder / 'profile.toml'} is not valid: {error}.{hint}") from None
        skills = folder / "skills" if (folder / "skills").is_dir() else None
        return Profile(name, described.packages, _read_text(folder / "setup.sh"), skills, described.systemd)


def _read_text(path: Path) -> str:
    """Accepts a byte order mark and any line ending. A missing file is an empty one."""
    try:
        text = decode(path.read_bytes(), "utf-8", "strict").replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise RoostError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise RoostError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.")
    return text
