"""Keeps the machine awake while one of the agent's jobs is at work."""

import asyncio
import contextlib
import os
import time
from pathlib import Path

from roost_harness.workspace.jobs import Job, Jobs
from roost_vm.errors import RoostError
from roost_vm.link.local import open_host
from roost_vm.link.messages.core import Working
from roost_vm.programs import everyone
from roost_vm.tasks import first_of

LOOK_SECONDS = 2
SILENT_SECONDS = 3600
"""A job that has printed nothing for this long waits for something, as a file watcher does."""
LISTENING = "0A"


async def keep_awake(jobs: Jobs) -> None:
    async def until_idle() -> None:
        while _any_at_work(jobs):
            await asyncio.sleep(LOOK_SECONDS)

    while True:
        if _any_at_work(jobs):
            with contextlib.suppress(RoostError):
                async with open_host(Working()) as stream:
                    await first_of(stream.closed(), until_idle())
        jobs.started.clear()
        await first_of(jobs.started.wait(), asyncio.sleep(LOOK_SECONDS))


def _any_at_work(jobs: Jobs) -> bool:
    return any(map(_is_at_work, jobs))


def _is_at_work(job: Job) -> bool:
    """A server is at work only while it prints, and so is whatever a job that has ended left running."""
    quiet = time.monotonic() - job.printed_at
    if job.ending:
        return job.ended_at < job.printed_at and quiet < 2 * LOOK_SECONDS
    return quiet < 2 * LOOK_SECONDS or (quiet < SILENT_SECONDS and not job.paused and not _listens(job.leader))


def _listens(session: int | None) -> bool:
    tables = (table.read_text().splitlines()[1:] for table in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for table in tables for line in table)
    if sockets := {f"socket:[{row[9]}]" for row in rows if row[3] == LISTENING}:
        for process in (each for each in everyone() if each.session == session):
            with contextlib.suppress(OSError):
                if any(os.readlink(each) in sockets for each in Path(f"/proc/{process.pid}/fd").iterdir()):
                    return True
    return False
