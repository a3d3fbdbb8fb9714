"""Files in the state folder: writing one durably, and the lock that keeps the folder to one server."""

import contextlib
import fcntl
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from roost_vm import durable
from roost_vm.errors import ConflictError, RoostError


def write_private(path: Path, data: bytes | IO[bytes], *, replace: bool = True) -> bool:
    """Write for the owner alone, whole or not at all. Without `replace`, return False if the file exists."""
    try:
        with durable.writing(path, mode=0o600, replace=replace) as file:
            shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)
    except FileExistsError:
        return False
    return True


def make_state_dir(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise RoostError(f"Cannot make the state folder {folder}: {error.strerror}. Set ROOST_STATE_DIR.") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise RoostError(f"Cannot write to the state folder {folder}. Run as its owner, or set ROOST_STATE_DIR.")


@contextlib.contextmanager
def state_lock(folder: Path) -> Iterator[None]:
    with open(folder / "server.lock", "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(
                f"Another roost server is using {folder}. Stop it, or set ROOST_STATE_DIR to another folder."
            ) from None
        yield
