"""Freezes a tree of processes with signals, where no cgroup can do it.

A shell that sees its job stop takes the terminal back. So parents stop before their children and continue after
them, and never see it happen.
"""

import asyncio
import signal
from collections.abc import Callable

from roost_vm.programs import Stat, generations, read_stat, send

POLL_SECONDS = 0.002
# A process in uninterruptible sleep stops only when that ends; it runs none of its own code meanwhile.
STILL_STATES = "TtZXD"


def _is_still(process: Stat) -> bool:
    now = read_stat(process.pid)
    return now is None or now.state in STILL_STATES


async def freeze(
    root: int, remember: Callable[[list[int]], None], spare: Callable[[Stat], bool] = lambda _: False
) -> None:
    """Stop everything below `root` that is not to `spare`. The caller sets the time limit.

    `remember` gets the pids to continue later, each time before more are stopped. A job that the user had stopped
    is not among them.
    """
    seen: set[int] = set()
    stopped: list[int] = []
    while True:
        unseen = ([each for each in generation if each.pid not in seen] for generation in generations(root))
        eldest = next(filter(None, unseen), None)
        if eldest is None:
            return
        seen.update(each.pid for each in eldest)
        running = [each for each in eldest if each.state != "T" and not spare(each)]
        stopped += [each.pid for each in running]
        remember(stopped)
        for process in running:
            send(process, signal.SIGSTOP)
        await asyncio.sleep(0)  # A long chain of processes must not hold the loop.
        while not all(map(_is_still, running)):
            await asyncio.sleep(POLL_SECONDS)


def thaw(root: int, stopped: list[int]) -> None:
    wanted = set(stopped)
    for generation in reversed(generations(root)):
        for process in generation:
            if process.pid in wanted:
                send(process, signal.SIGCONT)
