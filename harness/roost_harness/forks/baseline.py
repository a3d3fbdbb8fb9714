"""The record of a fork's home folder as it began: a git tree for each repository, and a stamp for each other file."""

import json
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from roost_harness.forks.repository import Repository, Snapshot
from roost_vm import durable
from roost_vm.errors import RoostError

FOLDER = ".local/state/roost/forks"
NO_RECORD = "The fork has no record of how it began, as after a reset, so roost cannot tell what was done in it."


class Stamp(NamedTuple):
    """Copying a disk keeps all three."""

    mode: int
    size: int
    mtime_ns: int


def stamp_of(path: Path) -> Stamp | None:
    """None unless it is a file, a link or a folder."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return Stamp(stat.S_IFDIR, 0, 0)
    is_plain = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
    return Stamp(found.st_mode, found.st_size, found.st_mtime_ns) if is_plain else None


def walk(home: Path, is_apart: Callable[[str], bool], *also: str) -> Iterator[tuple[str, Stamp]]:
    """All but the hidden names at the top, which hold caches, tools and logins, and the folders that are apart.

    `also` names folders to take although they may lie in those.
    """
    waiting = [*also, *(name for name in os.listdir(home) if not name.startswith("."))]
    while waiting:
        if not (stamp := stamp_of(home / (path := waiting.pop()))):
            continue
        if stat.S_ISDIR(stamp.mode):
            if is_apart(path):
                continue
            waiting += (f"{path}/{name}" for name in os.listdir(home / path))
        yield path, stamp


def is_closed(folder: Path) -> bool:
    """As is a database's folder that a container made."""
    return not os.access(folder, os.R_OK | os.X_OK)


@dataclass(frozen=True)
class Baseline:
    files: dict[str, Stamp]
    repositories: dict[str, Snapshot]
    since_ns: int = 0


def record(home: Path, fork_id: str) -> None:
    repositories: dict[str, Snapshot] = {}

    def take(path: str) -> bool:
        if is_closed(home / path):
            return True
        if not (home / path / ".git").exists():
            return False
        git = Repository(home / path)
        try:
            snapshot, inner, _ = git.snapshot()
            git("update-ref", "refs/roost/fork-start", snapshot.tree)  # Or a `git gc` could drop it.
        except RoostError:
            return False
        repositories[path] = snapshot
        for each in inner:
            take(f"{path}/{each}")
        return True

    files = dict(walk(home, take))
    (place := home / FOLDER / fork_id).parent.mkdir(parents=True, exist_ok=True)
    with durable.writing(place) as file:
        file.write(json.dumps([files, {path: asdict(each) for path, each in repositories.items()}]).encode())


def load(home: Path, fork_id: str) -> Baseline:
    place = home / FOLDER / fork_id
    try:
        files, repositories = json.loads(place.read_text())
    except (OSError, ValueError):
        raise RoostError(NO_RECORD) from None
    return Baseline(
        {path: Stamp(*each) for path, each in files.items()},
        {path: Snapshot(**each) for path, each in repositories.items()},
        place.stat().st_mtime_ns,
    )
