"""Committing and discarding changed files, each only if it is still the change that was seen."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence

from roost_harness.review.branches import author
from roost_harness.workspace.diff import Change, read_changes
from roost_harness.workspace.git import Git, GitError, legible
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.review import Commit, SeenFile

SUBMODULE_MODE = "160000"
NOT_COMMITTED = "Nothing was committed"
NOT_DISCARDED = "Nothing was discarded"
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_PATHS_GIVEN = ("--pathspec-from-file=-", "--pathspec-file-nul")


def commit(git: Git, wanted: Commit) -> None:
    """Commit these files as they are in the working tree, and no others, whatever is staged. Hooks run."""
    if not author(git):
        raise RoostError("git does not know who you are. Set a name and email in Settings, under Secrets and git.")
    with _locked_index(git, NOT_COMMITTED) as own, git.scratch_index() as scratch:
        if not (branch := git.branch()):
            raise ConflictError(f"{NOT_COMMITTED}, since no branch is checked out. Name a new one.")
        if wanted.branch not in (None, legible(branch)):
            raise ConflictError(f"{NOT_COMMITTED}, since the branch is now {branch}. Look at the changes again.")
        changes, parent = _as_seen(git, wanted.files, NOT_COMMITTED), git.head()
        _stage(scratch, changes, NOT_COMMITTED)
        tree = scratch.ask("write-tree")
        try:
            scratch.do("commit", "--quiet", "--cleanup=whitespace", "--file=-", given=wanted.message)
        except GitError as error:
            raise RoostError(f"{NOT_COMMITTED}. git, or a hook of the repository's, said:\n{error}") from None
        if git.ask("rev-parse", "HEAD^{tree}") != tree:
            git.do("update-ref", *(("HEAD", parent) if parent else ("-d", "HEAD")))
            raise ConflictError(f"{NOT_COMMITTED}, since a hook changed the files. Look at them again, and commit.")
        paths = (path for each in changes for path in (each.old_path, each.path))
        own.do("--literal-pathspecs", "reset", "--quiet", *_PATHS_GIVEN, given=_list(paths))


def discard(git: Git, files: Sequence[SeenFile]) -> None:
    """Put these files back as the last commit has them. What they held stays among git's objects until it prunes."""
    with _locked_index(git, NOT_DISCARDED) as own, git.scratch_index() as scratch:
        changes = _as_seen(git, files, NOT_DISCARDED)
        for change in changes:
            _require_harmless(git, change)
        _stage(scratch, changes, NOT_DISCARDED)
        if old := [each.old_path for each in changes if each.status != "added"]:
            restore = ("restore", "--source=HEAD", "--staged", "--worktree")
            own.do("--literal-pathspecs", *restore, *_PATHS_GIVEN, given=_list(old))
        new = [each.path for each in changes if each.status in ("added", "renamed")]
        own.do("update-index", "--force-remove", "-z", "--stdin", given=_list(new))
        for path in new:
            (git.root / path).unlink()


def _require_harmless(git: Git, change: Change) -> None:
    """git would overwrite whatever has taken a file's place, though the file's diff does not show it."""
    if SUBMODULE_MODE in (change.old_mode, change.mode):
        raise RoostError(f"{NOT_DISCARDED}: {change.path} is a repository of its own. Use git in a terminal for it.")
    if change.status in ("deleted", "renamed"):
        place = git.root / change.old_path
        folders = (each for each in place.parents if git.root in each.parents)
        if os.path.lexists(place) or any(each.is_symlink() or each.is_file() for each in folders):
            raise ConflictError(f"{NOT_DISCARDED}: something else is now where {change.old_path} was. Move that first.")


@contextlib.contextmanager
def _locked_index(git: Git, outcome: str) -> Iterator[Git]:
    """Take git's own lock, so that nobody commits or switches meanwhile. It becomes the index if all goes well."""
    for name, operation in _UNDER_WAY.items():
        if git.own_file(name).exists():
            raise ConflictError(f"{outcome}, since a {operation} is under way. Have the agent finish or abort it.")
    index = git.own_file("index")
    lock = index.with_name("index.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise ConflictError(f"{outcome}, since git is at work. Try again, and if it is not, delete {lock}.") from None
    try:
        if index.exists():
            shutil.copy2(index, lock)
        else:
            with git.scratch_index() as empty:
                empty.do("read-tree", "--empty")
                shutil.copy2(empty.own_file("index"), lock)
        yield git.using_index(lock)
    except BaseException:
        lock.unlink()
        raise
    lock.replace(index)


def _as_seen(git: Git, files: Sequence[SeenFile], outcome: str) -> list[Change]:
    now, _ = read_changes(git, "head")
    known = {(legible(each.path), version): each for each in now for version in (None, each.version)}
    for file in files:
        if (file.path, file.version) not in known:
            raise _stale(file.path, outcome) if file.version else ConflictError(f"{outcome}: {file.path} is unchanged.")
    chosen = (known[file.path, file.version] for file in files)
    return list({each.path: each for each in chosen}.values())


def _stage(scratch: Git, changes: Sequence[Change], outcome: str) -> None:
    """Make the index the last commit with these changes. This reads the files again, so they are compared again."""
    scratch.do("read-tree", *(("--reset", "HEAD") if scratch.head() else ("--empty",)))
    gone = [each.old_path for each in changes if each.status in ("deleted", "renamed")]
    there = [each for each in changes if each.status != "deleted"]
    scratch.do("update-index", "--force-remove", "-z", "--stdin", given=_list(gone))
    try:
        scratch.do("update-index", "--add", "--remove", "-z", "--stdin", given=_list(each.path for each in there))
    except GitError as error:
        raise RoostError(f"{outcome}. git said:\n{error}") from None
    staged = set(scratch.ask("ls-files", "--stage", "-z").split("\0"))
    for each in there:
        if f"{each.mode} {each.id} 0\t{each.path}" not in staged:
            raise _stale(each.path, outcome)


def _stale(path: str, outcome: str) -> ConflictError:
    return ConflictError(f"{outcome}, since {path} changed after you saw it. Look at it again.")


def _list(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)
