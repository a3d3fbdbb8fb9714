"""Runs a program as the user with its output on a pipe, and passes that output to the host."""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping, Sequence

from roost_vm.descriptors import read_some
from roost_vm.guest.children import Process
from roost_vm.guest.space import UserSpace
from roost_vm.link import Stream
from roost_vm.tasks import first_of


@contextlib.contextmanager
def printing(
    space: UserSpace, argv: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[tuple[Process, int]]:
    """A process, and a non-blocking descriptor with its output and errors. The block's end kills its group."""
    output, theirs = os.pipe()
    with contextlib.ExitStack() as ending:
        ending.callback(os.close, output)
        try:
            process = space.spawn(argv, stdout=theirs, stderr=theirs, env=env)
        finally:
            os.close(theirs)
        ending.callback(process.signal, signal.SIGKILL)
        os.set_blocking(output, False)
        yield process, output


async def pass_on(output: int, stream: Stream) -> None:
    """Until either ends."""

    async def copy() -> None:
        while data := await read_some(output):
            await stream.write(data)

    await first_of(copy(), stream.closed())
