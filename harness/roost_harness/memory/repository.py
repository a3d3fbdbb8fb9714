"""The vault as a git repository: making or cloning it, committing, and keeping it level with the saved copy."""

import contextlib
import fcntl
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from roost_harness.memory.layout import README, TYPES
from roost_vm.errors import RoostError, UnavailableError

SAVED = "refs/remotes/origin/main"
PUSH_ATTEMPTS = 5
FIRST_MESSAGE = "Start the memory"
CONFIG = f"""\
[user]
    name = roost agent
    email = agent@roost.invalid
[remote "origin"]
    url = roost::memory
    fetch = +refs/heads/main:{SAVED}
[branch "main"]
    remote = origin
    merge = refs/heads/main
[core]
    autocrlf = false
    fsync = all
    hooksPath = .git/hooks
[commit]
    gpgSign = false
[gc]
    autoDetach = false
"""
OWN_FILES = {
    "info/exclude": ".roost-draft\n*.swp\n*~\n.DS_Store\n",
    "hooks/post-commit": "#!/bin/sh\nmemory push </dev/null >/dev/null 2>&1 &\n",
}


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._git_dir = root / ".git"

    def git(self, *arguments: str, author: str | None = None) -> bytes:
        """Run git without the user's own configuration or hooks, or raise its complaint."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
        if author:
            environment |= {"GIT_AUTHOR_NAME": author, "GIT_AUTHOR_EMAIL": "user@roost.invalid"}
        command = ["git", "-C", str(self.root), "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        except FileNotFoundError:
            raise RoostError("Memory needs git, which is not installed in this machine.") from None
        if done.returncode:
            lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines() or [""]
            # The remote helper's own sentence says more than git's report of it.
            own = [line.removeprefix("memory: ") for line in lines if line.startswith("memory: ")]
            raise RoostError(own[0] if own else f"git failed in {self.root}: {' '.join(lines[:3])}")
        return done.stdout

    def commit_id(self, ref: str = "HEAD") -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--quiet", ref).decode().strip()
        except RoostError:
            return None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the vault against other `memory` commands, making it a repository first if it is none."""
        try:
            self.root.mkdir(exist_ok=True)
            lock = os.open(self.root, os.O_RDONLY)
        except OSError as error:
            raise RoostError(f"Cannot open {self.root}: {error.strerror}.") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self._git_dir / "hooks/post-commit").exists():
                self._create()
            self._clear_stale_locks()
            yield
        finally:
            os.close(lock)

    def _create(self) -> None:
        self.git("init", "--quiet", "--initial-branch=main", "--template=")
        with open(self._git_dir / "config", "a") as config:
            config.write(CONFIG)
        for name, text in OWN_FILES.items():
            (self._git_dir / name).parent.mkdir(exist_ok=True)
            (self._git_dir / name).write_text(text)
        (self._git_dir / "hooks/post-commit").chmod(0o755)

    def _clear_stale_locks(self) -> None:
        """A machine that was killed in the middle of a commit leaves git's lock files behind."""
        locks = [*self._git_dir.glob("*.lock"), *self._git_dir.glob("refs/**/*.lock")]
        if locks and not _git_runs_in(self.root):
            for lock in locks:
                lock.unlink(missing_ok=True)

    def make_ready(self) -> None:
        """Give a new machine the saved vault, or a new user an empty one. The caller holds the lock."""
        if not self.commit_id():
            self.pull()

    def commit(self, message: str, *paths: str, author: str | None = None) -> None:
        """Commit what has changed, in `paths` or anywhere. The caller holds the lock."""
        scope = ["--", *paths] if paths else []
        if self.git("status", "--porcelain", *scope) or (self._git_dir / "MERGE_HEAD").exists():
            self.git("add", "--all", *scope)
            self.git("commit", "--quiet", "--allow-empty", "--message", message, *scope, author=author)

    def commit_loose_changes(self, *paths: str) -> None:
        """Commit what was edited by hand, so that the next step cannot overwrite it. The caller holds the lock."""
        self.commit("Keep changes made outside a turn", *paths)

    def pull(self) -> None:
        """Merge the saved copy into this one. The caller holds the lock."""
        self.merge(self.git("ls-remote", "origin", "refs/heads/main").decode().partition("\t")[0] or None)

    def merge(self, saved: str | None) -> None:
        """Take in the saved copy, whose head is known, losing nothing of either. The caller holds the lock."""
        if saved is None:
            self.git("update-ref", "-d", SAVED)
            if not self.commit_id():
                if not (self.root / "README.md").exists():
                    (self.root / "README.md").write_text(README)
                self.commit(FIRST_MESSAGE, "README.md")
        elif not self._contains(saved):
            self.git("fetch", "--quiet", "origin")
            self.commit_loose_changes()
            try:
                # Where both changed the same lines, `union` keeps both.
                self.git("-c", "merge.default=union", "merge", "--no-edit", "--allow-unrelated-histories", SAVED)
            except RoostError:
                # What one side deleted and the other changed stays.
                if not (self._git_dir / "MERGE_HEAD").exists():
                    raise
                self.commit("Merge the saved memory")
        else:
            self.git("update-ref", SAVED, saved)
        for folder in TYPES:
            (self.root / folder).mkdir(parents=True, exist_ok=True)

    def _contains(self, commit: str) -> bool:
        try:
            self.git("merge-base", "--is-ancestor", commit, "HEAD")
        except RoostError:
            return False
        return True

    @property
    def is_blank(self) -> bool:
        """Whether it holds only what a new vault starts with."""
        history = self.git("log", "-2", "--format=%s").decode(errors="replace").strip()
        return history == FIRST_MESSAGE and self.git("show", "HEAD:README.md") == README.encode()

    def push(self) -> None:
        """Return once every commit is saved on the host. The caller holds the lock."""
        for _ in range(PUSH_ATTEMPTS):
            saved = self.commit_id(SAVED)
            if self.commit_id("refs/heads/main") == saved:
                return
            try:
                self.git("push", "--quiet", "origin", "main")
                return
            except RoostError:
                self.pull()
                if self.commit_id(SAVED) == saved:  # Nobody else had pushed, so that was not the cause.
                    raise
        raise UnavailableError("The saved memory keeps changing under this push. It will be tried again.")


def _git_runs_in(root: Path) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().startswith("git") and (process / "cwd").readlink().is_relative_to(root):
                return True
    return False
