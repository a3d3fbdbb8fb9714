"""What differs in a fork from its baseline."""

import hashlib
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from roost_harness.forks.baseline import Baseline, Stamp, is_closed, stamp_of, walk
from roost_harness.forks.repository import Repository
from roost_harness.forks.worktrees import Worktree, linked_to
from roost_harness.workspace.git import legible
from roost_vm.errors import RoostError
from roost_vm.link.messages.forks import MAX_LISTED, ForkChange, ForkWork

NOBODYS_WORK = (".cache", ".npm", ".bash_history", ".local/state/roost")


@dataclass(frozen=True)
class Difference:
    path: str
    before: Stamp | None
    """In a repository only its mode is known, and `blob` has the rest."""
    now: Stamp | None
    repository: str = ""
    blob: str = ""


@dataclass(frozen=True)
class History:
    """A repository's new commits."""

    repository: str
    before: dict[str, str]
    moved: dict[str, str]
    branch: str

    @property
    def revisions(self) -> bytes:
        return "".join(
            f"{each}\n" for each in (*self.moved.values(), *(f"^{old}" for old in self.before.values()))
        ).encode()


@dataclass
class Survey:
    differences: list[Difference] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    worktrees: list[Worktree] = field(default_factory=list)
    commits: int = 0
    left_out: list[str] = field(default_factory=list)

    def view(self) -> ForkWork:
        whole = {each.path for each in self.differences if not (each.before and each.now)}
        changes = [
            ForkChange(
                legible(each.path) + "/" * stat.S_ISDIR((each.now or each.before or Stamp(0, 0, 0)).mode),
                "changed" if each.before and each.now else "added" if each.now else "deleted",
            )
            for each in self.differences
            if str(PurePosixPath(each.path).parent) not in whole
        ]
        left_out = sorted(map(legible, set(self.left_out)))
        everything = ascii((self.differences, self.histories, self.worktrees, left_out))
        version = hashlib.sha256(everything.encode()).hexdigest()[:16]
        return ForkWork(changes[:MAX_LISTED], len(changes), self.commits, left_out[:MAX_LISTED], version)


def survey(home: Path, baseline: Baseline) -> Survey:
    found = Survey()
    doubtful = [name for name in os.listdir(home) if name.startswith(".")]

    def is_apart(path: str) -> bool:
        if closed := is_closed(home / path):
            doubtful.append(path)
        return closed or path in baseline.repositories

    unseen = []
    for path in baseline.repositories:
        try:
            unseen += _add_repository(found, home, path, baseline)
        except RoostError:  # It is gone, was cloned anew, or is in the middle of something.
            found.left_out.append(f"{path}/")
    worktrees = [each.path for each in found.worktrees]
    files = dict(walk(home, is_apart, *worktrees))
    hidden = tuple(f"{path}/" for path in (*doubtful, *(f"{each}/.git" for each in worktrees)))
    for path in baseline.files.keys() | files.keys():
        if (before := baseline.files.get(path)) != (now := files.get(path)) and not f"{path}/".startswith(hidden):
            found.differences.append(Difference(path, before, now))
    touched = (path for path in (*doubtful, *unseen) if _is_touched(home, path, baseline.since_ns, worktrees))
    found.left_out += (path + "/" * (home / path).is_dir() for path in touched)
    found.differences.sort(key=lambda each: each.path)
    return found


def _add_repository(found: Survey, home: Path, path: str, baseline: Baseline) -> list[str]:
    """Return the paths in it that git says nothing about."""
    git, start = Repository(home / path), baseline.repositories[path]
    now, inner, lacking = git.snapshot()
    differences = git.differences(start.tree, now.tree)
    moved = {name: commit for name, commit in now.tips.items() if start.tips.get(name) != commit}
    known = {*baseline.repositories, *(each.path for each in found.worktrees)}
    for worktree in (each for each in linked_to(home, path) if each.path not in known):
        found.worktrees.append(worktree)
        if not git("for-each-ref", "--count=1", "--contains", worktree.commit, "refs/heads"):
            moved[f"worktree-{worktree.commit[:8]}"] = worktree.commit
        if Path(Repository(home / worktree.path)("rev-parse", "--absolute-git-dir"), "modules").exists():
            found.left_out.append(f"{worktree.path}/.git (its submodules' history)")
    if moved:
        history = History(path, start.tips, moved, now.branch)
        found.commits += int(git("rev-list", "--count", "--stdin", given=history.revisions))
        found.histories.append(history)
    for name, (mode, blob) in differences.items():
        before, own = Stamp(mode, -1, -1) if mode else None, f"{path}/{name}"
        is_there = (home / own).parent.resolve() == (
            home / own
        ).parent  # And not behind a link that took a folder's place.
        found.differences.append(Difference(own, before, stamp_of(home / own) if is_there else None, path, blob))
    if now.other_refs != start.other_refs:
        found.left_out.append(f"{path}/.git (a stash or a tag)")
    return [own for name in (*inner, *lacking) if (own := f"{path}/{name}") not in baseline.repositories]


def _is_touched(home: Path, top: str, since_ns: int, merged: list[str]) -> bool:
    """Whether a file at or below it, and not in a folder that is `merged`, was written since then."""
    waiting = [top]
    while waiting:
        if (path := waiting.pop()) in NOBODYS_WORK or path in merged or path.endswith("/__pycache__"):
            continue
        try:
            about = (home / path).lstat()
            if not stat.S_ISDIR(about.st_mode):
                if about.st_ctime_ns > since_ns:
                    return True
            else:
                waiting += (f"{path}/{name}" for name in os.listdir(home / path))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            return True
    return False
