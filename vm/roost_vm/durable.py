"""Getting files onto the disk, so that a crash loses nothing that was acknowledged. These functions block."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def flush(*paths: Path | str) -> None:
    """Of a file, its content. Of a folder, only the names in it."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def writing(path: Path, *, mode: int = 0o666, replace: bool = True, draft_name: str = "") -> Iterator[IO[bytes]]:
    """The block fills a draft, which then becomes `path` in one step. After a crash that is the old file or the new.

    Without `replace`, a file that is there already stays, and FileExistsError is raised. A crash leaves the draft
    behind. A sole writer may give it a `draft_name`, so that the next write clears it away.
    """
    draft = path.with_name(draft_name or f".roost-{os.urandom(8).hex()}")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)
