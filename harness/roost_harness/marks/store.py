"""One folder's marks, as commits in a git repository of roost's own. A user's repository is only ever read."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from roost_harness.marks import coverage
from roost_harness.text import clip
from roost_vm.errors import NotFoundError, RoostError

STORES = ".local/state/roost/marks"
KEPT_MARKS = 200
SURPLUS_MARKS = 20
"""Old marks go this many at a time, since that reads the whole store."""
KEPT_DAYS = 30
MAX_STORE_KIB = 1 << 20
SPARE_BYTES = 128 << 20
"""What a mark leaves free of the disk."""
GIT_SECONDS = 120
_VERBATIM = "* -text -filter -ident -working-tree-encoding\n"
_SETTINGS = ("core.fsync=committed", "core.fsyncMethod=batch", "user.name=roost", "user.email=roost@roost.invalid")


class Store:
    """Only one may be in use at a time."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder = folder.resolve()
        self._home = Path(environment["HOME"]).resolve()
        self.path = self._home / STORES / hashlib.sha256(bytes(self.folder)).hexdigest()[:16]
        self._users = {name: value for name, value in environment.items() if not name.startswith("GIT_")}
        self._own = self._users | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_SYSTEM": os.devnull,
            "GIT_DIR": str(self.path),
            "GIT_WORK_TREE": str(self.folder),
        }
        if not self.folder.is_dir():
            raise NotFoundError(f"The folder {folder} is not there.")
        if not (attributes := self.path / "info/attributes").exists():
            attributes.parent.mkdir(parents=True, exist_ok=True)
            self.path.chmod(0o700)
            self.git("init", "--quiet", "--template=", "--object-format=sha1")
            attributes.write_text(_VERBATIM)
        for lock in self.path.glob("*.lock"):  # From a git that was killed.
            lock.unlink()

    def git(self, *arguments: str, given: bytes = b"", index: str = "index") -> bytes:
        settings = (part for each in _SETTINGS for part in ("-c", each))
        return _run((*settings, *arguments), self.folder, self._own | {"GIT_INDEX_FILE": f"{self.path}/{index}"}, given)

    def capture(self, also: Iterable[str] = ()) -> str:
        """A commit of the files as they are. Unless it is kept, it lasts only until the next is."""
        files, notes = coverage.survey(self.folder, self._home, self._ls_files, self.path.parent, also)
        known = set(names_in(self.git("ls-files", "-z")))
        needed = sum(size for path, size in files.items() if path not in known)
        if shutil.disk_usage(self.path).free < needed + SPARE_BYTES:
            raise RoostError("The machine's disk is too full for a copy of the files.")
        if gone := known - files.keys():
            self.git("update-index", "--force-remove", "-z", "--stdin", given=listing_of(gone))
        self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=listing_of(files))
        tree = self.git("write-tree").decode().strip()
        return self.git("commit-tree", tree, given=json.dumps(vars(notes)).encode()).decode().strip()

    def keep(self, *marks: str) -> None:
        """Older marks make room for them, and so do the stores of folders that nobody works in."""
        for mark in marks:
            self.git("update-ref", f"refs/marks/{time.time_ns()}", mark)
        kept = sorted((self.path / "refs/marks").iterdir())
        if len(kept) > KEPT_MARKS + SURPLUS_MARKS:
            kept = self._drop(kept, len(kept) - KEPT_MARKS)
        # The last two stay whatever their size: a rewind needs the one to undo it, and goes to the other.
        while len(kept) > 2 and int(self.git("count-objects").split()[2]) > MAX_STORE_KIB:
            kept = self._drop(kept, len(kept) // 2)
        for other in self.path.parent.iterdir():
            if other.stat().st_mtime < time.time() - KEPT_DAYS * 86400:
                shutil.rmtree(other, ignore_errors=True)

    def notes(self, mark: str) -> coverage.Notes:
        try:
            commit = self.git("cat-file", "commit", mark)
        except RoostError:
            raise NotFoundError("The machine no longer has its copy of the files from then.") from None
        return coverage.Notes(**json.loads(commit.partition(b"\n\n")[2]))

    def _drop(self, kept: list[Path], count: int) -> list[Path]:
        for ref in kept[:count]:
            ref.unlink()
        self.git("prune")
        return kept[count:]

    def _ls_files(self, folder: Path, *options: str) -> list[str]:
        """As the user's git sees the folder or, if it is in no repository, would see it in a new one."""
        arguments = ("-c", "core.fsmonitor=false", "ls-files", "-z", *options)
        try:
            return names_in(_run(arguments, folder, self._users))
        except _GitError:
            anew = {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{self.path}/none"}
            return names_in(_run(arguments, folder, self._users | anew))


class _GitError(RoostError):
    pass


def names_in(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def listing_of(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _run(arguments: tuple[str, ...], folder: Path, environment: Mapping[str, str], given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(
            ("git", *arguments), cwd=folder, env=environment, input=given, capture_output=True, timeout=GIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RoostError(f"git took over {GIT_SECONDS} s to read {folder}.") from None
    if done.returncode:
        raise _GitError(f"git failed: {clip(done.stderr.decode(errors='replace').strip(), 500)}")
    return done.stdout
