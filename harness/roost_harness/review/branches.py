"""Where a branch stands, starting one, and pushing it."""

import hashlib
import os
import re

from roost_harness.workspace.git import Git, GitError, legible
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.review import Branch, CommitSummary

MAX_COMMITS = 50
MAX_SUBJECT_CHARS = 250
MAX_BODY_CHARS = 10_000


def author(git: Git) -> str:
    """Not the name that git would make up from the machine's."""
    return git.ask("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT").rsplit(" ", 2)[0]


def describe(git: Git) -> Branch:
    name, head = git.branch(), git.head()
    remote = _remote(git, name)
    tracked = f"refs/remotes/{remote}/"
    default = git.ask("symbolic-ref", "--quiet", f"{tracked}HEAD").removeprefix(tracked) if remote else ""
    unsent = ("HEAD", "--not", f"--remotes={remote}") if remote else ("HEAD",)
    return Branch(
        name=legible(name),
        head=head,
        default=legible(default),
        author=legible(author(git)),
        remote=_address(git, remote),
        upstream=_address(git, "upstream"),
        pushed=git.ask("rev-list", "--count", f"{tracked}{name}..HEAD", "--") == "0",
        unpushed=int(git.ask("rev-list", "--count", *unsent, "--") or 0),
        commits=_commits(git, (f"{tracked}{default}..HEAD",) if default else unsent),
        version=_version(git, name, head, remote),
    )


def start(git: Git, name: str) -> None:
    """At the last commit, with the working tree as it is. Asking again for the same one does nothing."""
    if name == git.branch():
        return
    if "\0" in name or git.ask("check-ref-format", "--branch", name) != name:
        raise RoostError(f"{name!r} is not a valid branch name. Use one like mend-login.")
    if git.ask("rev-parse", "--verify", "--quiet", f"refs/heads/{name}"):
        raise ConflictError(f"There is already a branch named {name}. Choose another name.")
    git.do("switch", "--quiet", "--no-track", "--create", name)


def push(git: Git, seen: str | None) -> None:
    """Send that very commit to the branch of the same name. It never forces, and sends no tags."""
    name, head = git.branch(), git.head()
    remote = _remote(git, name)
    if seen not in (None, _version(git, name, head, remote)):
        raise ConflictError("Nothing was pushed, since the branch changed after you saw it. Look at it again.")
    if not name or not head:
        raise ConflictError("There is nothing to push. Commit on a branch first.")
    if not remote:
        raise ConflictError("This repository has no remote to push to. Add one with `git remote add origin URL`.")
    try:
        git.do("push", "--quiet", "--no-follow-tags", "--", remote, f"{head}:refs/heads/{name}")
    except GitError as error:
        raise _explained(str(error)) from None
    git.do("update-ref", f"refs/remotes/{remote}/{name}", head)  # A clone of one branch would not note it.
    if not git.ask("config", f"branch.{name}.remote"):
        git.do("config", f"branch.{name}.remote", remote)
        git.do("config", f"branch.{name}.merge", f"refs/heads/{name}")


def _explained(said: str) -> RoostError:
    said = _without_logins("\n".join(line for line in said.splitlines() if not line.startswith("hint:")))
    if re.search(r"\((fetch first|non-fast-forward)\)", said):
        return ConflictError(
            "Nothing was pushed, since the remote's branch has commits that this one lacks. Have the agent pull them."
        )
    if re.search(r"could not read Username|Authentication failed|error: 40[13]", said):
        return RoostError(f"The push needs a token that may write. Set one in Settings, under Secrets and git.\n{said}")
    return RoostError(f"The push failed. git said:\n{said}")


def _remote(git: Git, branch: str) -> str:
    """The one that `git push` would choose, or else the only one."""
    remotes = git.ask("remote").split()
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    chosen = [*(git.ask("config", key) for key in keys), "origin", *(remotes if len(remotes) == 1 else ())]
    return next((each for each in chosen if each in remotes), "")


def _address(git: Git, remote: str) -> str:
    return legible(_without_logins(git.ask("remote", "get-url", "--push", "--", remote)))


def _without_logins(text: str) -> str:
    return re.sub(r"(?i)(https?://)[^/\s]*@", r"\1", text)


def _version(git: Git, name: str, head: str, remote: str) -> str:
    addresses = git.ask("remote", "get-url", "--push", "--all", "--", remote)
    return hashlib.sha256(os.fsencode(f"{name}\0{head}\0{_without_logins(addresses)}")).hexdigest()[:16]


def _commits(git: Git, span: tuple[str, ...]) -> list[CommitSummary]:
    log = git.ask("log", "-z", "--no-show-signature", f"--max-count={MAX_COMMITS}", "--format=%H%n%s%n%b", *span, "--")
    parts = (legible(each).split("\n", 2) for each in log.split("\0")[:-1])
    return [
        CommitSummary(id, subject[:MAX_SUBJECT_CHARS], body.strip()[:MAX_BODY_CHARS]) for id, subject, body in parts
    ]
