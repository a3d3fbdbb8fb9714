"""Which files of a folder a mark covers."""

import functools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from roost_vm.errors import TooLargeError

MAX_FILES = 20_000
MAX_FILE_BYTES = 10 << 20
MAX_TOTAL_BYTES = 256 << 20
IGNORED = ("node_modules/", ".venv/", "__pycache__/")
"""Also where no .gitignore says so."""
IGNORED_AT_HOME = ("/.*", "/repos/", "/uploads/")
"""The state of programs, the clones of other conversations, and attachments."""
TASK_WORKTREE = re.compile(r"-task-[0-9a-f]{8}(\.partial)?$")
"""How `toolbox/worktrees.py` names one. Its files are another agent's work, which may be nowhere else."""

GIT_MODES = (0o644, 0o755)

ListFiles = Callable[..., list[str]]
"""Runs `git ls-files` in a folder, with these options."""


@dataclass
class Notes:
    """What a git tree cannot say. Paths start at the folder."""

    passed_over: list[str] = field(default_factory=list)
    """Files and folders that are there and not covered. Going back to the mark must not take them for new."""
    modes: dict[str, int] = field(default_factory=dict)
    """Of the files whose permissions are none of `GIT_MODES`."""


def survey(
    folder: Path, home: Path, ls_files: ListFiles, store: Path, also: Iterable[str] = ()
) -> tuple[dict[str, int], Notes]:
    """The covered files, with their sizes. Those in `also` count even if git ignores them, and none in `store`."""
    files, notes, total = dict[str, int](), Notes(), 0
    is_direct = functools.cache(lambda parent: os.path.realpath(parent) == parent)

    def candidates(below: str) -> Iterator[str]:
        patterns = (*IGNORED, *(IGNORED_AT_HOME if folder / below == home else ()))
        others = ("--others", "--exclude-standard", *(f"--exclude={each}" for each in patterns))
        ignored = ls_files(folder / below, *others, "--ignored", "--directory")
        notes.passed_over += (below + name.rstrip("/") for name in _without_parents(ignored))
        for name in ls_files(folder / below, *others, "--cached"):
            path = below + name.rstrip("/")
            if TASK_WORKTREE.search(path) and os.path.isfile(f"{folder}/{path}/.git"):
                notes.passed_over.append(path)
            # git stops at a repository inside another.
            elif os.path.lexists(f"{folder}/{path}/.git") and is_direct(f"{folder}/{path}") and name != "./":
                yield from candidates(f"{path}/")
            else:
                yield path

    for paths in (candidates(""), also):
        for path in paths:
            whole = os.path.join(folder, path)
            if path in files or whole.startswith(f"{store}/") or not is_direct(os.path.dirname(whole)):
                continue
            try:
                status = os.lstat(whole)
            except OSError:
                continue
            readable = stat.S_ISREG(status.st_mode) and os.access(whole, os.R_OK)
            if stat.S_ISLNK(status.st_mode) or (readable and status.st_size <= MAX_FILE_BYTES):
                files[path] = status.st_size
                total += status.st_size
                if readable and stat.S_IMODE(status.st_mode) not in GIT_MODES:
                    notes.modes[path] = stat.S_IMODE(status.st_mode)
            elif not stat.S_ISDIR(status.st_mode):
                notes.passed_over.append(path)
            if len(files) > MAX_FILES or total > MAX_TOTAL_BYTES:
                raise TooLargeError(
                    f"{folder} has over {MAX_FILES:,} files, or over {MAX_TOTAL_BYTES >> 20} MiB, that git does not "
                    "ignore. Add some to a .gitignore, or work in a smaller folder."
                )
    return files, notes


def is_within(path: str, places: set[str]) -> bool:
    return path in places or any(str(parent) in places for parent in PurePosixPath(path).parents)


def _without_parents(names: list[str]) -> list[str]:
    """git also names a folder that is not ignored itself, if all in it is. A file that comes there later is new."""
    parents = {f"{parent}/" for name in names for parent in PurePosixPath(name).parents}
    return [name for name in names if name not in parents]
