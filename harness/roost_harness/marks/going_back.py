"""Taking a mark, showing what going back to one would do, and doing that."""

import contextlib
import hashlib
import itertools
import os
import re
import shutil
import stat
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from roost_harness.marks.coverage import is_within
from roost_harness.marks.store import Store, listing_of, names_in
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages import agent_marks as ops
from roost_vm.link.messages.agent_workspace import Done

MAX_PATCH_BYTES = 20_000
MAX_PATCHES_BYTES = 1 << 20
MAX_PATCHED_LINES = 50_000
"""Past this many changed lines in all, only the counts are shown."""
_ACTIONS: dict[str, Literal["recreate", "delete"]] = {"A": "recreate", "D": "delete"}


@dataclass(frozen=True)
class _Step:
    path: str
    action: Literal["change", "recreate", "delete"]
    versions: str
    """The modes and contents on both sides."""


@dataclass(frozen=True)
class _Plan:
    now: str
    version: str
    differences: list[_Step]
    steps: list[_Step]
    blocked: list[_Step]


class Marks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        """A thread goes on when its caller is cancelled, so no lock of asyncio's would do."""

    def perform(self, operation: ops.MarkOperation, folder: Path, environment: Mapping[str, str]) -> object:
        with self._lock:
            store = Store(folder, environment)
            if isinstance(operation, ops.MarkFiles):
                store.keep(mark := store.capture())
                return ops.Marked(mark)
            plan = _plan(store, operation.mark, operation.spare)
            if isinstance(operation, ops.CompareFiles):
                comparison = _describe(store, operation.mark, plan)
                if operation.keep:
                    store.keep(operation.mark, plan.now)
                return comparison
            if plan.version != operation.version:
                raise ConflictError("The files changed just before they were to go back, so none was touched.")
            _restore(store, operation.mark, plan.steps)
            return Done()


def _plan(store: Store, mark: str, spare: Sequence[str]) -> _Plan:
    passed_over = set(store.notes(mark).passed_over)
    now = store.capture(also=names_in(store.git("ls-tree", "-r", "-z", "--name-only", mark)))
    fields = names_in(store.git("diff-tree", "-r", "-z", now, mark))
    differences = [
        _Step(path, _ACTIONS.get(versions[-1], "change"), versions)
        for versions, path in zip(fields[::2], fields[1::2], strict=True)
    ]
    wanted = [step for step in differences if not (step.action == "delete" and is_within(step.path, passed_over))]
    version = hashlib.sha256(listing_of(step.versions + step.path for step in wanted)).hexdigest()
    spared = {os.path.normpath(path) for path in spare}
    for path in spared:
        if not any(f"{_legible(step.path)}/".startswith(f"{path}/") for step in wanted):
            raise NotFoundError(f"The rewind changes nothing at {path}. Paths start at {store.folder}.")
    wanted = [step for step in wanted if not is_within(_legible(step.path), spared)]
    going = {store.folder / step.path for step in wanted if step.action == "delete"}
    blocked = {step for step in wanted if step.action == "recreate" and _is_taken(store.folder / step.path, going)}
    steps = [step for step in wanted if step not in blocked]
    return _Plan(now, version, differences, steps, [step for step in wanted if step in blocked])


def _is_taken(path: Path, going: set[Path]) -> bool:
    """Whether making a file here would destroy something that stays, or write through a link."""
    for parent in reversed(path.parents):
        if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
            return parent not in going
    if path.is_dir() and not path.is_symlink():
        return any(each not in going for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
    return os.path.lexists(path)


def _describe(store: Store, mark: str, plan: _Plan) -> ops.Comparison:
    lines = (line.split("\t", 2) for line in names_in(store.git("diff-tree", "-r", "-z", "--numstat", plan.now, mark)))
    counts = {path: (0, 0) if added == "-" else (int(added), int(removed)) for added, removed, path in lines}
    patches: dict[str, bytes] = {}
    if sum(map(sum, counts.values())) <= MAX_PATCHED_LINES:
        parts = re.split(rb"(?m)^(?=diff --git )", store.git("diff-tree", "-r", "-p", plan.now, mark))[1:]
        # A file that changed its type has two patches, under the same heading.
        whole = (b"".join(same) for _, same in itertools.groupby(parts, lambda part: part.partition(b"\n")[0]))
        patches = {step.path: patch for step, patch in zip(plan.differences, whole, strict=True)}
    steps, room = [], MAX_PATCHES_BYTES
    for step in plan.steps[: ops.MAX_LISTED_FILES]:
        patch = patches.get(step.path, b"")[: min(MAX_PATCH_BYTES, room)]
        room -= len(patch)
        steps.append(ops.FileStep(_legible(step.path), step.action, *counts[step.path], patch.decode(errors="replace")))
    blocked = [_legible(step.path) for step in plan.blocked[: ops.MAX_LISTED_FILES]]
    return ops.Comparison(plan.now, plan.version, steps, len(plan.steps), blocked)


def _restore(store: Store, mark: str, steps: list[_Step]) -> None:
    """Every file is written out before the first is touched, so that a full disk changes nothing."""
    stage = store.path / "stage"
    written = [step.path for step in steps if step.action != "delete"]
    modes = store.notes(mark).modes
    shutil.rmtree(stage, ignore_errors=True)
    try:
        store.git("read-tree", mark, index="staged")
        store.git("checkout-index", f"--prefix={stage}/", "-z", "--stdin", given=listing_of(written), index="staged")
        for path in (step.path for step in steps if step.action == "delete"):
            (store.folder / path).unlink()
            with contextlib.suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (store.folder / parent).rmdir()
        for path in written:
            _put(stage / path, store.folder / path, modes.get(path))
        os.sync()
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _put(source: Path, target: Path, mode: int | None) -> None:
    if not source.is_symlink():
        mode = mode or (0o755 if source.stat().st_mode & 0o100 else 0o644)
        if target.is_file() and not target.is_symlink():
            # The user is shown lines and not permissions, so nobody may read or write it who cannot now.
            mode &= stat.S_IMODE(target.stat().st_mode) | ~0o066
        source.chmod(mode)
    if target.is_symlink():
        target.unlink()
    elif target.is_dir():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _legible(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
