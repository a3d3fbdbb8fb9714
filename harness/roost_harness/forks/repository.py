"""A user's git repository, as a fork's survey and its merge use it. None of its hooks runs."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from roost_vm.errors import RoostError

GITLINK = 0o160000
# A copied disk gives each file another inode and ctime, for which git would read them all again.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.checkStat=minimal", "core.trustctime=false")


@dataclass(frozen=True)
class Snapshot:
    tree: str
    """Every file that git does not ignore, committed or not."""
    tips: dict[str, str]
    """The commit of each branch, and of HEAD if that is on none."""
    branch: str
    other_refs: str


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __call__(
        self, *arguments: str, given: bytes | IO[bytes] = b"", into: IO[bytes] | None = None, index: str = ""
    ) -> str:
        argv = ["git", *(part for each in _SETTINGS for part in ("-c", each)), "-C", str(self.root), *arguments]
        environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        environment |= {"GIT_CEILING_DIRECTORIES": str(self.root.parent)} | ({"GIT_INDEX_FILE": index} if index else {})
        data, stdin = (given, None) if isinstance(given, bytes) else (None, given)
        pipe = subprocess.PIPE
        done = subprocess.run(argv, env=environment, input=data, stdin=stdin, stdout=into or pipe, stderr=pipe)
        if done.returncode:
            raise RoostError(f"git failed in {self.root}: {' '.join(done.stderr.decode(errors='replace').split())}")
        return os.fsdecode(done.stdout or b"").removesuffix("\n")

    def succeeds(self, *arguments: str) -> bool:
        with contextlib.suppress(RoostError):
            self(*arguments)
            return True
        return False

    def names(self, *arguments: str, index: str = "") -> list[str]:
        return self(*arguments, index=index).split("\0")[:-1]

    def tips(self) -> dict[str, str]:
        listed = self("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        tips = dict(line.split(" ") for line in listed.split("\n") if line)
        return tips if self.branch() else tips | {"HEAD": self("rev-parse", "HEAD")}

    def branch(self) -> str:
        return self("branch", "--show-current")

    def snapshot(self) -> tuple[Snapshot, list[str], list[str]]:
        """Also the repositories inside it, and all else that the tree lacks. The user's index stays as it is."""
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.root / self("rev-parse", "--git-path", "index"), index)
            with contextlib.suppress(RoostError):  # What it cannot add is listed below.
                self("-c", "core.safecrlf=false", "add", "--all", "--ignore-errors", index=index)
            tree = self("write-tree", index=index)
            entries = [each.partition("\t") for each in self.names("ls-files", "-z", "-v", "--stage", index=index)]
            inner = [path for about, _, path in entries if int(about.split()[1], 8) == GITLINK]
            lacking = [path for about, _, path in entries if about[0] != "H"]  # git was told to overlook these.
            lacking += self.names("ls-files", "-z", "--others", "--directory", "--modified", index=index)
        others = self("for-each-ref", "refs/stash", "refs/tags")
        return Snapshot(tree, self.tips(), self.branch(), others), inner, [each.rstrip("/") for each in lacking]

    def differences(self, before: str, after: str) -> dict[str, tuple[int, str]]:
        """The paths that differ between two trees, each with its mode and blob in the first. A mode of 0 is none."""
        fields = self.names("diff-tree", "-r", "-z", "--no-renames", before, after)
        found = {path: about[1:].split() for about, path in zip(fields[::2], fields[1::2], strict=True)}
        return {
            path: (int(old, 8), blob)
            for path, (old, new, blob, *_) in found.items()
            if GITLINK not in (int(old, 8), int(new, 8))
        }
