"""The commands that add to a new conversation's system prompt, and that hear of each finished turn."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roost_vm.tasks import within

log = logging.getLogger(__name__)

HOOK_SECONDS = 60


@dataclass(frozen=True)
class Hooks:
    context: Sequence[str] = ()
    """Its output ends the system prompt."""
    record: Sequence[str] = ()
    """Its input is a `RecordTurn` as JSON."""


async def run_hook(argv: Sequence[str], environment: Mapping[str, str], given: bytes = b"") -> str:
    """Return its output. A hook that fails is logged and gives none: it must not cost the user their turn."""
    if not argv:
        return ""
    try:
        with open(os.memfd_create("input"), "w+b") as stdin:
            stdin.write(given)
            stdin.seek(0)
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=stdin, stdout=asyncio.subprocess.PIPE, env=environment
            )
        try:
            output, _ = await within(process.communicate(), HOOK_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    except (OSError, TimeoutError) as error:
        log.warning("`%s` failed: %r", " ".join(argv), error)
        return ""
    if process.returncode:
        log.warning("`%s` ended with status %s", " ".join(argv), process.returncode)
        return ""
    return output.decode(errors="replace").strip()
