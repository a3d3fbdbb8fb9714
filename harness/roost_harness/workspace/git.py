"""Running git in a user's repository, with their configuration and hooks. These methods block."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from roost_vm.errors import NotFoundError, RoostError

MAX_COMPLAINT_BYTES = 3000


class GitError(RoostError):
    """The end of what git, or a hook of the repository's, printed."""


class Git:
    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        self.root = root
        self._environment = environment

    @classmethod
    def around(cls, directory: Path, environment: Mapping[str, str]) -> "Git":
        if not directory.is_dir() or not (top := cls(directory, environment).ask("rev-parse", "--show-toplevel")):
            raise NotFoundError(f"{directory} is not in a git repository, so there is no diff to show.")
        return cls(Path(top), environment)

    def ask(self, *arguments: str) -> str:
        """What git prints, which is nothing when it fails. Bytes that are not UTF-8 are kept, as in file names."""
        with self.reading(*arguments) as output:
            return os.fsdecode(output.read()).removesuffix("\n")

    @contextlib.contextmanager
    def reading(self, *arguments: str) -> Iterator[IO[bytes]]:
        with self._start(arguments, subprocess.DEVNULL, subprocess.PIPE, subprocess.DEVNULL) as process:
            assert process.stdout
            yield process.stdout

    def do(self, *arguments: str, given: str = "") -> None:
        # A file, since a hook may leave a program behind that would hold a pipe open.
        with tempfile.TemporaryFile() as said, self._start(arguments, subprocess.PIPE, said, said) as process:
            process.communicate(os.fsencode(given))
            if process.returncode:
                said.seek(max(0, said.seek(0, os.SEEK_END) - MAX_COMPLAINT_BYTES))
                raise GitError(said.read().decode(errors="replace").strip() or "git gave no reason.")

    def own_file(self, name: str) -> Path:
        """Where git keeps `index`, `MERGE_HEAD` and the like for this working tree."""
        return self.root / self.ask("rev-parse", "--git-path", name)

    def head(self) -> str:
        """Empty before the first commit."""
        return self.ask("rev-parse", "--verify", "--quiet", "HEAD")

    def branch(self) -> str:
        return self.ask("branch", "--show-current")

    def using_index(self, index: Path) -> "Git":
        return Git(self.root, {**self._environment, "GIT_INDEX_FILE": str(index)})

    @contextlib.contextmanager
    def scratch_index(self) -> Iterator["Git"]:
        """Git on a copy of the index, so that the user's own stays as it is."""
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(scratch, "index")
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.own_file("index"), index)
            yield self.using_index(index)

    def _start(
        self, arguments: tuple[str, ...], stdin: int, stdout: int | IO[bytes], stderr: int | IO[bytes]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ("git", *arguments), cwd=self.root, env=self._environment, stdin=stdin, stdout=stdout, stderr=stderr
            )
        except FileNotFoundError:
            raise RoostError("git is not installed in this machine.") from None


def legible(text: str) -> str:
    """What git printed, fit to send as JSON."""
    return os.fsencode(text).decode(errors="replace")
