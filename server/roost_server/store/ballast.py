"""Keeps the pool from offering more space than the host has.

The pool is as large as the host's disk, which others use too. If it accepted a write that its image had no room for,
that write would be lost on its way to the disk. So a file in it, the ballast, takes up the difference. Its blocks are
never written and cost the host nothing. A full host is then a full pool: writes are refused, and `df` is true.
"""

import contextlib
import logging
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger(__name__)

NAME = "ballast"
MARGIN_BYTES = 1 << 30
"""Of the host's free space, the pool is never offered this much. Others can write it before the next look."""
SLACK_BYTES = 32 << 20
"""The pool may be off by twice this, so that an idle one is not written to, and a full one can start a machine."""
LOOK_SECONDS = 0.25


def fit(pool: Path, image: Path) -> None:
    with open(os.open(pool / NAME, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        ballast, inside = os.fstat(file.fileno()), shutil.disk_usage(pool)
        unwritten = max(0, inside.used - (ballast.st_blocks + image.stat().st_blocks) * 512)
        room = max(0, shutil.disk_usage(image).free - MARGIN_BYTES - unwritten)
        excess = inside.free - room
        end = max(ballast.st_size, ballast.st_blocks * 512)  # A growth that failed leaves blocks past the size.
        if excess > 2 * SLACK_BYTES:
            os.posix_fallocate(file.fileno(), end, excess - SLACK_BYTES)
            os.fsync(file.fileno())  # This also hands the host what was just deleted.
            if room < MARGIN_BYTES:  # What the pool has accepted must get its blocks while there are any.
                subprocess.run(["sync", "--file-system", pool], capture_output=True)
        elif excess < -SLACK_BYTES and end:
            file.truncate(max(0, end + excess))


@contextlib.contextmanager
def kept(pool: Path, image: Path) -> Iterator[None]:
    """On a thread that waits for no other work. The ballast stays afterwards, for machines that outlive the server."""
    ending, failing = threading.Event(), False

    def look() -> None:
        nonlocal failing
        try:
            fit(pool, image)
        except OSError as error:
            if not failing:
                log.warning("The pool's free space could not be matched to the host's: %s", error)
            failing = True
        else:
            failing = False

    def keep() -> None:
        while not ending.wait(LOOK_SECONDS):
            look()

    look()
    keeper = threading.Thread(target=keep, name=NAME, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        ending.set()
        keeper.join()
