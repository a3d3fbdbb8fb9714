"""Asking a machine's programs to end, before they are hung up on and killed."""

import asyncio
import contextlib
import os
import signal

from roost_vm.programs import Stat, generations, is_prompt, is_roosts, is_running, read_fields, send

PATIENCE_SECONDS = 30
POLL_SECONDS = 0.02


async def ask_to_end() -> None:
    """Send SIGTERM to this process's descendants, and wait.

    Shells and the harness are held still meanwhile, and hung up on afterwards. Alive, each would go on to its next
    command. Ended, it would take away the terminal or the pipe of a program that is still tidying up.
    """
    programs = [each for generation in generations(os.getpid()) for each in generation]
    held = [each for each in programs if is_prompt(each) or is_roosts(each)]
    asked = [each for each in programs if each not in held and _hears_sigterm(each)]
    for number, processes in ((signal.SIGSTOP, held), (signal.SIGTERM, asked), (signal.SIGCONT, asked)):
        for process in processes:
            send(process, number)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while any(map(is_running, asked)):
                await asyncio.sleep(POLL_SECONDS)
    for process in held:
        send(process, signal.SIGHUP)
        send(process, signal.SIGCONT)


def _hears_sigterm(process: Stat) -> bool:
    """The first process of a namespace does not, unless it is systemd, which takes it as a call to start afresh."""
    status = read_fields(f"/proc/{process.pid}/status")
    ignored = int(status.get("SigIgn", ["0"])[0], 16) >> (signal.SIGTERM - 1) & 1
    return not ignored and status.get("NSpid", ["1"])[-1] != "1"
