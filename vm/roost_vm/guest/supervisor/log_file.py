"""A service's log on the user's disk. As a program, this prints one: `NAME LINES [follow]`."""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import BinaryIO

FOLDER = ".local/state/roost/services"
FILE_BYTES = 1024 * 1024
"""A log is two files of about this size at most: the current one and the one before."""
CHUNK_BYTES = 64 * 1024
POLL_SECONDS = 0.2


def log_paths(home: str | Path, name: str) -> tuple[Path, Path]:
    """The older file, and the current one."""
    return Path(home, FOLDER, f"{name}.log.1"), Path(home, FOLDER, f"{name}.log")


def append(name: str, data: bytes) -> None:
    """On a full disk the output is lost, and the service runs on."""
    older, current = log_paths(Path.home(), name)
    with contextlib.suppress(OSError):
        current.parent.mkdir(parents=True, exist_ok=True)
        with current.open("ab") as file:
            file.write(data)
            is_full = file.tell() >= FILE_BYTES
        if is_full:
            current.replace(older)


def _opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError:
        return open(os.devnull, "rb")


def _is_replaced(file: BinaryIO, path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return not os.path.samestat(path.stat(), os.fstat(file.fileno())) or path.stat().st_size < file.tell()
    return False


def _print(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def main(name: str, lines: int, follow: bool) -> None:
    older, current = log_paths(Path.home(), name)
    with _opened(older) as before:
        file = _opened(current)
        kept = (before.read(2 * FILE_BYTES) + file.read(2 * FILE_BYTES)).splitlines(keepends=True)
    _print(b"".join(kept[max(len(kept) - lines, 0) :]))
    while follow:
        time.sleep(POLL_SECONDS)
        replaced = _is_replaced(file, current)  # Asked first, so that nothing is added to it after the last read.
        while data := file.read(CHUNK_BYTES):
            _print(data)
        if replaced:
            file.close()
            file = _opened(current)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]), "follow" in sys.argv[3:])
    except OSError as error:
        sys.exit(f"roost: the log cannot be read: {error}")
