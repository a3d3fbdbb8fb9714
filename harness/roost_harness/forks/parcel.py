"""How a fork's work travels: a tar of `N.now` and `N.before` for each difference, `N.pack` for each history, and last
the list of those. A link travels as a file that holds its text.
"""

import io
import json
import os
import shutil
import stat
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import IO

from roost_harness.forks.baseline import Stamp
from roost_harness.forks.repository import Repository
from roost_harness.forks.survey import Difference, History, Survey
from roost_harness.forks.worktrees import Worktree
from roost_vm.errors import RoostError

LIST = "list"
CUT = "The fork's work did not arrive whole, so nothing was merged."


def write(home: Path, work: Survey, output: IO[bytes]) -> None:
    with tarfile.open(fileobj=output, mode="w|") as archive:

        def add(name: str, file: IO[bytes]) -> None:
            member = tarfile.TarInfo(name)
            member.size = file.seek(0, os.SEEK_END)
            file.seek(0)
            archive.addfile(member, file)

        def add_printed(name: str, repository: str, *arguments: str, given: bytes = b"") -> None:
            with tempfile.TemporaryFile(dir=home) as printed:
                Repository(home / repository)(*arguments, given=given, into=printed)
                add(name, printed)

        for number, each in enumerate(work.differences):
            if each.now and not stat.S_ISDIR(each.now.mode):
                with content_of(home / each.path) as file:
                    add(f"{number}.now", file)
            if each.before and each.repository:
                inside = each.path.removeprefix(f"{each.repository}/")
                how = ["blob"] if stat.S_ISLNK(each.before.mode) else ["--filters", f"--path={inside}"]
                add_printed(f"{number}.before", each.repository, "cat-file", *how, each.blob)
        for number, history in enumerate(work.histories):
            packing = ("pack-objects", "--revs", "--stdout", "--quiet")
            add_printed(f"{number}.pack", history.repository, *packing, given=history.revisions)
        add(LIST, io.BytesIO(json.dumps(asdict(work)).encode()))


def content_of(path: Path) -> IO[bytes]:
    return io.BytesIO(os.fsencode(os.readlink(path))) if path.is_symlink() else open(path, "rb")


def read(source: IO[bytes], folder: Path) -> Survey:
    """Unpack it into `folder`."""
    try:
        with tarfile.open(fileobj=source, mode="r|") as archive:
            for member in archive:
                with open(folder / Path(member.name).name, "wb") as file:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
        listed = json.loads((folder / LIST).read_text())
    except (tarfile.TarError, FileNotFoundError, ValueError):
        raise RoostError(CUT) from None
    differences = [
        Difference(**each | {side: each[side] and Stamp(*each[side]) for side in ("before", "now")})
        for each in listed["differences"]
    ]
    histories = [History(**each) for each in listed["histories"]]
    worktrees = [Worktree(**each) for each in listed["worktrees"]]
    paths = [each.path for each in differences] + [each.repository for each in histories]
    for path in paths + [path for each in worktrees for path in (each.path, each.repository)]:
        if path.startswith((".", "/")) or ".." in path.split("/"):
            raise RoostError(f"The fork's work names {path!a}, which a merge never changes. Nothing was merged.")
    return Survey(differences, histories, worktrees)
