"""The changes in a git working tree, untracked files included. These functions block."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, TypeAlias

from roost_harness.workspace.git import Git, GitError, legible
from roost_vm.errors import NotFoundError
from roost_vm.link.messages.agent_workspace import ChangedFile, Diff
from roost_vm.link.messages.review import MAX_FILES

MAX_FILE_PATCH_BYTES = 100_000
MAX_PATCH_BYTES = 2_000_000
PIECE_BYTES = 64 * 1024
Status: TypeAlias = Literal["added", "modified", "deleted", "renamed"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
_DIFF = (
    *("-c", "core.quotePath=false", "diff", "--no-color", "--no-ext-diff", "--no-textconv", "--find-renames"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", "--full-index", "--no-abbrev"),
)
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


@dataclass
class Change:
    """One file's. Modes and ids are git's, and all zeros on the side where there is no file."""

    status: Status
    old_path: str
    path: str
    old_mode: str
    mode: str
    old_id: str
    id: str
    added: int = 0
    removed: int = 0
    binary: bool = False
    patch: bytearray = field(default_factory=bytearray)
    cut: bool = False

    @property
    def version(self) -> str:
        both_sides = (self.old_path, self.path, self.old_mode, self.mode, self.old_id, self.id)
        return hashlib.sha256(os.fsencode("\0".join(both_sides))).hexdigest()[:16]


def read_diff(directory: Path, base: str, environment: Mapping[str, str]) -> Diff:
    git = Git.around(directory, environment)
    changes, unlisted = read_changes(git, base)
    truncated = unlisted > 0 or any(change.cut for change in changes)
    return Diff(legible(str(git.root)), legible(git.branch()), _shown(changes), truncated, unlisted)


def read_changes(git: Git, base: str) -> tuple[list[Change], int]:
    """The first `MAX_FILES`, and how many more there are."""
    commit = _base(git, base)
    with git.scratch_index() as scratch:
        with contextlib.suppress(GitError):  # What cannot be read is left out.
            scratch.do("add", "--intent-to-add", "--ignore-errors", ".")
        listed = {_heading(each): each for each in _listed(scratch.ask(*_DIFF, "--raw", "-z", commit, "--"))}
        with scratch.reading(*_DIFF, commit, "--") as patches:
            changes = _with_patches(listed, patches)
    return changes, len(listed) - MAX_FILES if len(changes) == MAX_FILES else 0


def _base(git: Git, base: str) -> str:
    if base == "upstream":
        if not (fork := git.ask("merge-base", "HEAD", "origin/HEAD")):
            raise NotFoundError("This repository has no remote default branch to compare with.")
        return fork
    return git.head() or git.ask("hash-object", "-t", "tree", os.devnull)


def _listed(raw: str) -> Iterator[Change]:
    fields = iter(raw.split("\0")[:-1])
    for record in fields:
        old_mode, mode, old_id, _, letter = record.removeprefix(":").split()
        status, old_path = _STATUSES.get(letter[0], "modified"), next(fields)
        path = next(fields) if status == "renamed" else old_path
        yield Change(status, old_path, path, old_mode, mode, old_id, old_id)


def _heading(change: Change) -> bytes:
    """The line with which git starts its patch."""

    def quoted(name: str) -> str:
        escaped = re.sub(r'[\0-\x1f\x7f"\\]', lambda c: "\\" + _ESCAPES.get(c[0], f"{ord(c[0]):03o}"), name)
        return name if escaped == name else f'"{escaped}"'

    return os.fsencode(f"diff --git {quoted('a/' + change.old_path)} {quoted('b/' + change.path)}\n")


def _with_patches(listed: Mapping[bytes, Change], patches: IO[bytes]) -> list[Change]:
    """A file's new id is taken from its patch, so that its version is that of the lines shown."""
    found: dict[bytes, Change] = {}
    change, in_hunks, at_start, room = None, False, True, MAX_PATCH_BYTES
    while piece := patches.readline(PIECE_BYTES):
        line, at_start = piece if at_start else b"", piece.endswith(b"\n")
        if line.startswith(b"diff --git "):  # A file that changed its type has two patches, under one heading.
            if len(found) == MAX_FILES and line not in found:
                break
            change, in_hunks = listed.get(line), False
            if change:
                found[line] = change
        if not change:
            continue
        if in_hunks:
            change.added += line.startswith(b"+")
            change.removed += line.startswith(b"-")
        elif ids := re.match(rb"index \w+\.\.(\w+)", line):
            change.id = ids[1].decode()
        else:
            change.binary |= line.startswith(b"Binary files ")
            in_hunks = line.startswith(b"@@")
        change.cut |= len(piece) > min(room, MAX_FILE_PATCH_BYTES - len(change.patch))
        if not change.cut:
            change.patch += piece
            room -= len(piece)
    return list(found.values())


def _shown(changes: list[Change]) -> list[ChangedFile]:
    return [
        ChangedFile(
            legible(each.path),
            each.status,
            each.added,
            each.removed,
            each.binary,
            each.patch.decode(errors="replace"),
            each.version,
            legible(each.old_path) if each.status == "renamed" else "",
            each.cut,
        )
        for each in changes
    ]
