"""Putting memory's files in git's index, also those that `git add` would pass over without a word."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from roost_harness.memory.git import Git

SMALL_BYTES = 256 * 1024
"""A commit of up to this much is made without asking the host whether it fits."""
GITLINK = "160000"


class Space(NamedTuple):
    limit_mib: int
    free_bytes: int


def stage(git: Git, scope: tuple[str, ...], space: Callable[[], Space | None]) -> list[str]:
    """Stage what changed in `scope`, or anywhere. Return each thing that had to be left out, with the reason."""
    root, unreadable = git.root, list[str]()
    present = {path for path in _files(root, unreadable) if not scope or _is_below(path, scope)}
    tracked, changed, dropped = set[str](), set[str](), set[str]()
    for row in _split(git("ls-files", "-z", "-v", "--stage", "--modified", "--", *scope)):
        about, _, path = row.partition("\t")
        tag, mode, _, side = about.split()
        tracked.add(path)
        if mode == GITLINK:  # git holds only the name of a folder that has its own `.git`.
            dropped.add(path)
        elif path in present and (tag == "S" or tag.islower()):  # git was told not to look at it.
            dropped.add(path)
            changed.add(path)
        elif path in present and (tag == "C" or side != "0"):
            changed.add(path)
        elif path not in present and tag.upper() != "S" and not _is_below(path, unreadable):
            dropped.add(path)
    new = present - tracked
    changed |= new - _ignored(git, [path for path in new if not _is_note(path)])
    unreadable += [path for path in changed if not (os.access(root / path, os.R_OK) or (root / path).is_symlink())]
    left_out = dict.fromkeys(unreadable, "it cannot be read")
    left_out |= _too_large({path: (root / path).lstat().st_size for path in changed - left_out.keys()}, space)
    for options, paths in ((["--force-remove"], dropped), (["--add", "--remove"], changed - left_out.keys())):
        if paths:
            git("update-index", *options, "-z", "--stdin", given=_join(paths))
    return [f"{path} ({why})" for path, why in left_out.items()]


def _files(root: Path, unreadable: list[str]) -> Iterable[str]:
    """Files and symbolic links. Folders that cannot be listed are added to `unreadable`."""
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            entries = [entry for entry in os.scandir(root / folder) if entry.name != ".git"]
        except PermissionError:
            unreadable.append(folder)
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(os.path.join(folder, entry.name))
            elif entry.is_symlink() or entry.is_file():
                yield os.path.join(folder, entry.name)


def _is_below(path: str, places: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def _is_note(path: str) -> bool:
    return path.lower().endswith(".md") and "/." not in f"/{path}"


def _ignored(git: Git, paths: list[str]) -> set[str]:
    if not paths:
        return set()
    # It reads a leading colon as magic, and refuses the option that turns magic off.
    given = _join(f"./{path}" for path in paths)
    found = git("--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin", given=given, fine=1)
    return {path.removeprefix("./") for path in _split(found)}


def _too_large(sizes: dict[str, int], space: Callable[[], Space | None]) -> dict[str, str]:
    """History only grows, so one commit may take half of the free space: notes must still fit after it."""
    total, left_out = sum(sizes.values()), dict[str, str]()
    if total > SMALL_BYTES and (known := space()):
        for path in sorted(sizes, key=lambda path: -sizes[path]):
            if total <= max(SMALL_BYTES, known.free_bytes // 2):
                break
            total -= sizes[path]
            left_out[path] = f"too large for the limit of {known.limit_mib} MiB: move it elsewhere"
    return left_out


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _join(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
