"""A look at one of the user's files, which spares the usual boot the programs that would find nothing to do."""

import contextlib
import os
from pathlib import PurePath

from roost_vm.guest.space import UserSpace


def ending(space: UserSpace, path: PurePath, size: int) -> bytes:
    """Up to `size` bytes, or none on any failure. The user's links may lead anywhere: let nothing of them get out."""
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        opened.callback(os.close, file := os.open(space.root / path.relative_to("/"), flags))
        return os.pread(file, size, max(0, os.fstat(file).st_size - size))
    return b""
