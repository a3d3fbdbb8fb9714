"""Merging a fork's work into this machine's home folder. All is decided before anything is written.

Doing it again after a crash is safe: what has arrived is the same on both sides, and is passed over.
"""

import contextlib
import hashlib
import os
import stat
import subprocess
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from roost_harness.forks.baseline import Stamp, stamp_of
from roost_harness.forks.parcel import content_of
from roost_harness.forks.repository import Repository
from roost_harness.forks.survey import Difference, History, Survey
from roost_harness.forks.worktrees import register
from roost_harness.workspace.git import legible
from roost_vm.errors import RoostError
from roost_vm.link.messages.forks import MAX_LISTED, ForkMerge

MOST_CONFLICTS = 127
"""`git merge-file` exits with their number, or with more if it cannot merge such files."""


@dataclass
class _Plan:
    removals: set[str] = field(default_factory=set)
    writes: dict[str, tuple[Stamp, Path]] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)


def merge(home: Path, work: Survey, parts: Path, label: str, keep_both: bool) -> ForkMerge:
    """`parts` has the unpacked parcel. `label` marks the fork's side of a conflict, and its branches."""
    plan = _Plan()
    for number, each in reversed(list(enumerate(work.differences))):  # What is in a folder comes before it.
        _decide(plan, home, each, parts / f"{number}.before", parts / f"{number}.now", label)
    _require_folders(plan, home)
    conflicts = sorted(map(legible, plan.conflicts))[:MAX_LISTED]
    if conflicts and not keep_both:
        return ForkMerge(False, conflicts, [])
    for number, history in enumerate(work.histories):
        with open(parts / f"{number}.pack", "rb") as pack:
            _receive(Repository(home / history.repository), history, pack)
    for worktree in work.worktrees:
        if not Repository(home / worktree.repository).succeeds("cat-file", "-e", worktree.commit):
            raise RoostError(
                f"The fork's ~/{worktree.path} is a worktree of ~/{worktree.repository}, which is gone here or lacks "
                "its commit. Bring that back, or remove the worktree in the fork, and merge again."
            )
    _carry_out(plan, home, {each.repository for each in work.differences})
    notes = [note for history in work.histories for note in _move_branches(home, history, label)]
    for number, worktree in enumerate(work.worktrees):
        notes += filter(None, [register(home, worktree, label, parts / f"{number}.worktree")])
    subprocess.run(["sync", "--file-system", home], check=True)
    return ForkMerge(True, conflicts, list(map(legible, notes))[:MAX_LISTED])


def _decide(plan: _Plan, home: Path, change: Difference, before: Path, now: Path, label: str) -> None:
    path = home / change.path
    mine = stamp_of(path) if path.parent.resolve() == path.parent else None
    if _is_same(path, mine, now, change.now):
        return
    if mine and stat.S_ISDIR(mine.mode):
        inside = (str(each.relative_to(home)) for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
        untouched = plan.removals.issuperset(inside)
        if not untouched and not change.now:  # What is still in it keeps the folder.
            return
    else:
        untouched = mine == change.before or (before.exists() and _is_same(path, mine, before, change.before))
    if untouched:
        if mine and not (change.now and stat.S_IFMT(mine.mode) == stat.S_IFMT(change.now.mode)):
            plan.removals.add(change.path)
        if change.now:
            plan.writes[change.path] = change.now, now
        return
    if before.exists() and _is_same(now, change.now, before, change.before):
        return
    if mine and change.now and change.before and before.exists() and _are_files(mine, change.now, change.before):
        with open(merged := now.with_suffix(".merged"), "wb") as output:
            labels = ("-L", "this machine", "-L", "before", "-L", label)
            argv = ["git", "merge-file", "--stdout", "--quiet", *labels, *map(str, (path, before, now))]
            count = subprocess.run(argv, stdout=output, stderr=subprocess.DEVNULL).returncode
        if 0 <= count <= MOST_CONFLICTS:
            mode = change.now.mode if _kind(change.now) != _kind(change.before) else mine.mode
            plan.writes[change.path] = Stamp(mode, -1, -1), merged
            plan.conflicts += [change.path] * bool(count)
            return
    plan.conflicts.append(change.path)
    if change.now:
        plan.writes[f"{change.path}.{label}" if mine else change.path] = change.now, now


def _kind(stamp: Stamp | None) -> int:
    """As much of a mode as git keeps."""
    return stat.S_IFMT(stamp.mode) | (stamp.mode & stat.S_IXUSR if stat.S_ISREG(stamp.mode) else 0) if stamp else 0


def _are_files(*stamps: Stamp) -> bool:
    return all(stat.S_ISREG(each.mode) for each in stamps)


def _is_same(one: Path, its_stamp: Stamp | None, other: Path, others_stamp: Stamp | None) -> bool:
    if _kind(its_stamp) != _kind(others_stamp):
        return False
    return not its_stamp or stat.S_ISDIR(its_stamp.mode) or _digest(one) == _digest(other)


def _digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with content_of(path) as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.digest()


def _require_folders(plan: _Plan, home: Path) -> None:
    for parent in {str(parent) for path in plan.writes for parent in PurePosixPath(path).parents} - plan.removals:
        if (stamp := stamp_of(home / parent)) and not stat.S_ISDIR(stamp.mode):
            raise RoostError(f"~/{parent} is a folder in the fork, and something else here. Move it, and merge again.")


def _carry_out(plan: _Plan, home: Path, repositories: set[str]) -> None:
    for path in sorted(plan.removals, reverse=True):
        if (home / path).is_symlink() or not (home / path).is_dir():
            (home / path).unlink()
        else:
            for folder, _, _ in os.walk(home / path, topdown=False):
                os.rmdir(folder)
    for path in plan.removals:  # git keeps no empty folders.
        if any(path.startswith(f"{each}/") for each in repositories):
            with contextlib.suppress(OSError):
                os.removedirs((home / path).parent)
    for path, (stamp, content) in sorted(plan.writes.items()):
        (target := home / path).parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(stamp.mode):
            target.mkdir(exist_ok=True)
            continue
        if stat.S_ISLNK(stamp.mode):
            (link := content.with_suffix(".link")).symlink_to(os.fsdecode(content.read_bytes()))
            content = link
        else:
            content.chmod(stat.S_IMODE(stamp.mode))
        content.replace(target)


def _receive(git: Repository, history: History, pack: IO[bytes]) -> None:
    git("index-pack", "--stdin", given=pack)
    git("rev-list", "--objects", "--quiet", *history.moved.values(), "--not", "--all")  # Fails if any part is missing.


def _move_branches(home: Path, history: History, label: str) -> list[str]:
    """A branch follows the fork's if it has not moved here. Otherwise the commits get a branch of their own."""
    git, notes = Repository(home / history.repository), []
    tips, listed = git.tips(), git("worktree", "list", "--porcelain").splitlines()
    for name, commit in history.moved.items():
        if (mine := tips.get(name)) == commit:
            continue
        follows = name != "HEAD" and mine == history.before.get(name)
        follows = follows and (not mine or git.succeeds("merge-base", "--is-ancestor", mine, commit))
        if follows and f"branch refs/heads/{name}" in listed:
            is_shown = name == git.branch() == history.branch
            follows = is_shown and git.succeeds("read-tree", "-i", "-m", *filter(None, [mine]), commit)
        if not (follows and git.succeeds("update-ref", f"refs/heads/{name}", commit, mine or "")):
            name = f"{label}/{'detached' if name == 'HEAD' else name}"
            git("update-ref", f"refs/heads/{name}", commit)
        notes.append(f"In ~/{history.repository}, the branch {name} has the fork's commits.")
    return notes
