"""The changes in a git working tree, untracked files included. These functions block."""

import contextlib
import itertools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.agent_workspace import ChangedFile, Diff

MAX_FILES = 500
MAX_FILE_PATCH_CHARS = 100_000
MAX_PATCH_BYTES = 2_000_000
_STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {"A": "added", "D": "deleted", "R": "renamed"}


def read_diff(directory: Path, base: str, environment: Mapping[str, str]) -> Diff:
    if not directory.is_dir() or not (top := _git(directory, environment, "rev-parse", "--show-toplevel").strip()):
        raise NotFoundError(f"{directory} is not in a git repository, so there is no diff to show.")
    root = Path(top)
    with tempfile.TemporaryDirectory() as scratch:
        # Untracked files are marked in a copy of the index, so that looking changes nothing.
        index = Path(scratch, "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(root / _git(root, environment, "rev-parse", "--git-path", "index").strip(), index)
        environment = {**environment, "GIT_INDEX_FILE": str(index)}
        _git(root, environment, "add", "--intent-to-add", "--ignore-errors", ".")
        diff = (
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--find-renames",
            _base(root, base, environment),
        )
        names = _names(_git(root, environment, *diff, "--name-status", "-z"))
        counts = _counts(_git(root, environment, *diff, "--numstat", "-z"))
        whole = _git(root, environment, *diff, "--submodule=short")
    patches = _patches(whole)
    files: list[ChangedFile] = []
    truncated = False
    for (status, path), (added, removed) in zip(names, counts, strict=False):
        if len(files) == MAX_FILES:
            truncated = True
            break
        patch = next(patches, "")
        truncated = truncated or not 0 < len(patch) <= MAX_FILE_PATCH_CHARS
        binary = added == "-"
        lines = (0, 0) if binary else (int(added), int(removed))
        files.append(ChangedFile(path, _STATUSES.get(status, "modified"), *lines, binary, patch[:MAX_FILE_PATCH_CHARS]))
    truncated = truncated or len(whole.encode()) >= MAX_PATCH_BYTES
    return Diff(top, _git(root, environment, "branch", "--show-current").strip(), files, truncated)


def _base(root: Path, base: str, environment: Mapping[str, str]) -> str:
    if base == "upstream":
        if not (fork := _git(root, environment, "merge-base", "HEAD", "origin/HEAD").strip()):
            raise NotFoundError("This repository has no remote default branch to compare with.")
        return fork
    head = _git(root, environment, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    return head or _git(root, environment, "hash-object", "-t", "tree", "/dev/null").strip()


def _git(directory: Path, environment: Mapping[str, str], *arguments: str) -> str:
    """The start of what git prints, which is nothing when it fails."""
    try:
        process = subprocess.Popen(
            ("git", "-c", "core.quotePath=false", *arguments),
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except FileNotFoundError:
        raise RoostError("git is not installed in this machine.") from None
    with process:
        assert process.stdout
        return process.stdout.read(MAX_PATCH_BYTES).decode(errors="replace")


def _names(listing: str) -> Iterator[tuple[str, str]]:
    fields = iter(listing.split("\0")[:-1])
    for status in fields:
        if status.startswith("R"):
            next(fields, None)
        yield status[:1], next(fields, "")


def _counts(listing: str) -> Iterator[tuple[str, str]]:
    fields = iter(listing.split("\0")[:-1])
    for field in fields:
        added, removed, path = field.split("\t", 2)
        if not path:  # A rename: its two paths follow.
            next(fields, None), next(fields, None)
        yield added, removed


def _patches(whole: str) -> Iterator[str]:
    """One patch a file. A file that changed its type has two, under the same heading."""
    parts = re.split(r"^(?=diff --git )", whole, flags=re.MULTILINE)[1:]
    return ("".join(same) for _, same in itertools.groupby(parts, lambda part: part.partition("\n")[0]))
