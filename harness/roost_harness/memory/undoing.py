"""Taking back one commit of memory, or saying why that cannot be done."""

import contextlib
import os
import re

from roost_harness.memory.repository import Repository
from roost_vm.errors import ConflictError, RoostError

_RECORD = re.compile(r"timeline/.*|comms/.*|(?:.*/)?chat-[^/]*")
"""What roost itself adds to at every turn: the timeline, and the threads wherever they were moved."""


def undo(repository: Repository, commit: str, author: str) -> None:
    """The caller holds the lock, and has committed loose changes."""
    subject = repository.git("log", "-1", "--format=%s", commit).decode(errors="replace").strip()
    try:
        _stage_reversal(repository, commit, is_turn=subject.startswith("Turn in "))
    except RoostError:
        with contextlib.suppress(RoostError):
            repository.git("revert", "--abort")
        raise
    repository.commit(f"Undo: {subject}", author=author)


def _stage_reversal(repository: Repository, commit: str, is_turn: bool) -> None:
    try:
        repository.git("revert", "--no-commit", "--mainline=1", commit)
    except RoostError:
        if not (clashes := _staged(repository, "--diff-filter=U")):
            raise
        if notes := [path for path in clashes if not (is_turn and _RECORD.fullmatch(path))]:
            raise ConflictError(
                f"Later changes touch the same lines of {notes[0]}. Restore that note from its own history."
            ) from None
        _keep_record(repository)
    if not _staged(repository):
        raise ConflictError("There is nothing to undo: the notes are already as they were before that change.")


def _keep_record(repository: Repository) -> None:
    """Later turns have built on the record of this one, so only its notes are taken back."""
    for path in filter(_RECORD.fullmatch, _staged(repository)):
        if repository.commit_id(f"HEAD:{path}"):
            repository.git("checkout", "HEAD", "--", path)
        else:
            repository.git("rm", "--force", "--", path)
    if not _staged(repository):
        raise ConflictError("Of that turn only the record is left to undo, and later turns have added to it.")


def _staged(repository: Repository, *options: str) -> list[str]:
    listed = repository.git("diff", "--cached", "--name-only", "--no-renames", "-z", *options)
    return [os.fsdecode(path) for path in listed.split(b"\0") if path]
