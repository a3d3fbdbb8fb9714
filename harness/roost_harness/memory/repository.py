"""Memory as a git repository: making or cloning it, committing, and keeping it level with the saved copy."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from roost_harness.memory.git import Git
from roost_harness.memory.layout import README, TYPES
from roost_harness.memory.staging import SMALL_BYTES, Space, stage
from roost_vm import durable
from roost_vm.errors import RoostError, UnavailableError

MAIN = "refs/heads/main"
REMOTE = "roost::memory"
"""Named outright, since the user may point `origin` elsewhere."""
SAVED = "refs/remotes/origin/main"
PUSH_ATTEMPTS = 12
"""Each of the user's other machines may get in first."""
FIRST_MESSAGE = "Start the memory"
CONFIG = f"""\
[user]
    name = roost agent
    email = agent@roost.invalid
[remote "origin"]
    url = {REMOTE}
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
UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
}
"""What git keeps while a command is unfinished, and that command."""
MAX_NAMED = 3


class Repository:
    def __init__(self, root: Path, space: Callable[[], Space | None] = lambda: None) -> None:
        """`space` tells how much more the host takes, if that is known."""
        self.root = root
        self.git = Git(root)
        self._git_dir = root / ".git"
        self._space = space
        self._left_out: list[str] = []

    def commit_id(self, ref: str = "HEAD") -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--quiet", ref).decode().strip()
        except RoostError:
            return None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold memory against other `memory` commands, making it a repository first if it is none."""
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
        durable.flush(*(self._git_dir / name for name in ("HEAD", "config", *OWN_FILES)))

    def _clear_stale_locks(self) -> None:
        """A machine that was killed in the middle of a commit leaves git's lock files behind."""
        locks = [*self._git_dir.glob("*.lock"), *self._git_dir.glob("refs/**/*.lock")]
        if locks and not _git_runs_in(self.root):
            for lock in locks:
                lock.unlink(missing_ok=True)

    @property
    def is_on_main(self) -> bool:
        """And has nothing under way."""
        return (self._git_dir / "HEAD").read_bytes().strip() == f"ref: {MAIN}".encode() and not self._under_way()

    def _under_way(self) -> list[str]:
        return [name for name in UNDER_WAY if (self._git_dir / name).exists()]

    def return_to_main(self) -> None:
        """Only main is saved, so end what is under way and take the files there. The caller holds the lock."""
        if self.is_on_main:
            return
        if (names := self._under_way()) and _git_runs_in(self.root):
            raise UnavailableError(f"`git {UNDER_WAY[names[0]]}` is running in {self.root}. Finish it, to save again.")
        self.commit_loose_changes()
        for name in self._under_way():
            if (self._git_dir / name).exists():
                self.git(UNDER_WAY[name], "--quit")
        if not self.commit_id(MAIN):
            self.git("checkout", "--quiet", "-B", "main")
        elif not self.commit_id():
            self.git("checkout", "--quiet", "main", "--")
        else:
            # HEAD never leaves its commits, so a failure at any step strands none.
            self.git("checkout", "--quiet", "--detach")
            self._take_in(MAIN)
            self.git("checkout", "--quiet", "-B", "main")

    def make_ready(self) -> None:
        """Be on main, with the saved memory in a new machine, or with none. The caller holds the lock."""
        self.return_to_main()
        if not self.commit_id():
            self.pull()

    def commit(self, message: str, *paths: str, author: str | None = None) -> None:
        """Commit what has changed, in `paths` or anywhere. The caller holds the lock."""
        self._left_out = stage(self.git, paths, self._space)
        if self.git("diff", "--cached", "--name-only", "--", *paths) or (self._git_dir / "MERGE_HEAD").exists():
            self.git("commit", "--quiet", "--allow-empty", "--message", message, "--", *paths, author=author)

    def commit_loose_changes(self, *paths: str) -> None:
        """Commit what was edited by hand, so that the next step cannot overwrite it. The caller holds the lock."""
        self.commit("Keep changes made outside a turn", *paths)

    def pull(self) -> None:
        """Merge the saved copy into this one. The caller holds the lock."""
        self.merge(self.git("ls-remote", REMOTE, MAIN).decode().partition("\t")[0] or None)

    def merge(self, saved: str | None) -> None:
        """Take in the saved copy, whose head is known, losing nothing of either. The caller holds the lock."""
        if saved is None:
            self.git("update-ref", "-d", SAVED)
            if not self.commit_id():
                if not (self.root / "README.md").exists():
                    (self.root / "README.md").write_text(README)
                    durable.flush(self.root / "README.md")
                self.commit(FIRST_MESSAGE, "README.md")
        elif not self._contains(saved):
            self.git("fetch", "--quiet", REMOTE, f"+{MAIN}:{SAVED}")
            self.commit_loose_changes()
            self._take_in(SAVED)
        else:
            self.git("update-ref", SAVED, saved)
        for folder in TYPES:
            (self.root / folder).mkdir(parents=True, exist_ok=True)

    def _take_in(self, ref: str) -> None:
        before = self.commit_id()
        try:
            if before and ref == SAVED and self.is_blank:  # A merge would bring back what was taken out of the README.
                self.git("checkout", "--quiet", "-B", "main", SAVED, "--no-track")
            else:
                # Where both changed the same lines, `union` keeps both.
                self.git("-c", "merge.default=union", "merge", "--ff", "--no-edit", "--allow-unrelated-histories", ref)
        except RoostError:
            # What one side deleted and the other changed stays.
            if not (self._git_dir / "MERGE_HEAD").exists():
                raise
            self.commit("Merge the saved memory")
        listing = ("diff", "-z", "--name-only", "--no-renames", before, "HEAD", "--") if before else ("ls-files", "-z")
        written = (self.root / os.fsdecode(name) for name in self.git(*listing).split(b"\0")[:-1])
        # git syncs only objects and refs. A crash would empty these files, and the next commit would keep that.
        durable.flush(*filter(Path.is_file, written))

    def _contains(self, commit: str) -> bool:
        try:
            self.git("merge-base", "--is-ancestor", commit, "HEAD")
        except RoostError:
            return False
        return True

    @property
    def is_blank(self) -> bool:
        """Whether it holds only what new memory starts with."""
        history = self.git("log", "-2", "--format=%s").decode(errors="replace").strip()
        return history == FIRST_MESSAGE and self.git("show", "HEAD:README.md") == README.encode()

    def push(self) -> None:
        """Return once every commit is saved on the host. The caller holds the lock."""
        for _ in range(PUSH_ATTEMPTS):
            saved = self.commit_id(SAVED)
            if (head := self.commit_id(MAIN)) == saved:
                return
            try:
                self.git("push", "--quiet", REMOTE, f"{MAIN}:{MAIN}")
                self.git("update-ref", SAVED, head or MAIN)
                return
            except RoostError:
                self.pull()
                if self.commit_id(SAVED) == saved:  # Nobody else had pushed, so that was not the cause.
                    raise
        raise UnavailableError("The saved memory keeps changing under this push. It will be tried again.")

    def save(self, blank_too: bool = True) -> None:
        """Commit and push all that can be, and raise unless that is everything. The caller holds the lock."""
        self.commit_loose_changes()
        try:
            if blank_too or not self.is_blank:
                self.push()
        except RoostError:
            if not self._commit_again_smaller():
                raise
            self.push()
        if missing := [*self._left_out, *self._set_aside()]:
            more = f" and {len(missing) - MAX_NAMED} more" if len(missing) > MAX_NAMED else ""
            named = os.fsencode(", ".join(missing[:MAX_NAMED])).decode(errors="replace")
            raise RoostError(f"All in {self.root} is saved except {named}{more}.")

    def _commit_again_smaller(self) -> bool:
        """If the unsaved commits cannot fit, as after one by hand of a large file, replace them with one that does."""
        saved = self.commit_id(SAVED)
        if saved and not self._contains(saved):
            return False
        size = int(self.git("rev-list", "--objects", "--disk-usage", MAIN, "--not", *filter(None, [saved]), "--"))
        if size <= SMALL_BYTES or not (space := self._space()) or size <= space.free_bytes:
            return False
        if saved:
            self.git("reset", "--quiet", saved, "--")
        else:
            self.git("update-ref", "-d", MAIN)
            self.git("read-tree", "--empty")
        self.commit("Keep what fits the memory's limit")
        return True

    def _set_aside(self) -> list[str]:
        refs = self.git("for-each-ref", f"--no-merged={MAIN}", "--format=%(refname)", "refs/heads", "refs/stash")
        return [
            "git's stash (apply or drop it)"
            if ref == "refs/stash"
            else f"the branch {ref.removeprefix('refs/heads/')} (merge it into main, or delete it)"
            for ref in os.fsdecode(refs).splitlines()
        ]


def _git_runs_in(root: Path) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().startswith("git") and (process / "cwd").readlink().is_relative_to(root):
                return True
    return False
