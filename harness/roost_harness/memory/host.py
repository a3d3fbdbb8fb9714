"""What the `memory` command asks and tells the host, apart from bundles. Saving goes on if the host is away."""

import asyncio
import contextlib

from roost_harness.memory.staging import Space
from roost_vm.errors import RoostError
from roost_vm.link.local import call_host
from roost_vm.link.messages.memory import MAX_ERROR_CHARS, AskSpace, ReportSaving


def space() -> Space | None:
    try:
        return Space(*asyncio.run(call_host(AskSpace(), tuple[int, int])))
    except RoostError:
        return None


def report(error: str | None) -> None:
    with contextlib.suppress(RoostError):
        asyncio.run(call_host(ReportSaving(error and error[:MAX_ERROR_CHARS])))
