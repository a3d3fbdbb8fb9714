"""Git worktrees that were made in a fork. Their files travel as others do, and the source's repository is then told.

What makes a folder a worktree lies in its repository's `.git`, which no merge copies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from roost_harness.forks.repository import Repository


@dataclass(frozen=True)
class Worktree:
    repository: str
    path: str
    commit: str
    branch: str
    """Empty if it is on none."""


def linked_to(home: Path, repository: str) -> Iterator[Worktree]:
    """Those in the home folder, but not below a hidden name at its top."""
    for entry in Repository(home / repository)("worktree", "list", "--porcelain").split("\n\n")[1:]:
        about = dict(line.partition(" ")[::2] for line in entry.split("\n"))
        folder, commit = Path(about.get("worktree", "")), about.get("HEAD", "")
        if folder.is_relative_to(home) and (folder / ".git").is_file() and commit.strip("0"):
            path = str(folder.relative_to(home))
            if not path.startswith("."):
                yield Worktree(repository, path, commit, about.get("branch", "").removeprefix("refs/heads/"))


def register(home: Path, worktree: Worktree, label: str, scratch: Path) -> str:
    """Make its folder a worktree, unless git has that already, and say so. None of the files there changes."""
    git, folder = Repository(home / worktree.repository), home / worktree.path
    if (folder / ".git").exists():
        git.succeeds("worktree", "repair", str(folder))  # A crash may have come just before that step.
        return ""
    tips, in_use = git.tips(), git("worktree", "list", "--porcelain").split("\n")
    names = (name for name in (worktree.branch, f"{label}/{worktree.branch}") if tips.get(name) == worktree.commit)
    branch = next((name for name in names if f"branch refs/heads/{name}" not in in_use), "")
    # git makes one only in an empty folder.
    draft = scratch / folder.name
    git("worktree", "add", "--quiet", "--no-checkout", "--detach", str(draft), worktree.commit)
    Repository(draft)("read-tree", worktree.commit)
    if branch:
        Repository(draft)("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    own = Repository(draft)("rev-parse", "--absolute-git-dir")
    (draft / ".git").write_bytes(b"gitdir: %b\n" % bytes(Path(own)))  # Or it could be relative to the draft.
    folder.mkdir(parents=True, exist_ok=True)
    (draft / ".git").replace(folder / ".git")
    git("worktree", "repair", str(folder))
    on = f"the branch {branch}" if branch else "no branch"
    return f"~/{worktree.path} is a worktree of ~/{worktree.repository}, on {on}."
