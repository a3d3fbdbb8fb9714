"""Running the `memory` command in a machine. Notes are the user's text, so they are parsed there and never here."""

import asyncio
from typing import Any

import msgspec

from roost_server.machines.commands.running import Result, run
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link
from roost_vm.link.link import peer_error
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.memory import MAX_ERROR_CHARS, REFUSED, Query, Refusal
from roost_vm.link.stream import decode

COMMAND_SECONDS = 300


async def nearest(machines: Machines, user_id: str) -> Machine:
    """Each hosted machine has the notes, so none is woken while another is awake."""
    theirs = await machines.all_of(user_id)
    return next((each for each in theirs if each.link and each.abilities.agent), theirs[0])


async def run_memory(link: Link, command: str, *arguments: str, given: bytes = b"") -> Result:
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            result = await run(link, Exec([command, *arguments], module="roost_harness.memory", cwd="/"), given)
    except TimeoutError:
        raise UnavailableError(f"`memory {command}` did not end within {COMMAND_SECONDS} s in the machine.") from None
    if result.status not in (0, REFUSED):
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("memory: ")
        raise RoostError(last_line[:MAX_ERROR_CHARS] or f"`memory {command}` ended with status {result.status}.")
    return result


async def ask(link: Link, query: Query, reply: Any = None) -> Any:
    result = await run_memory(link, "serve", given=msgspec.json.encode(query))
    if result.status == REFUSED:
        refusal = decode(result.stdout, Refusal)
        raise peer_error(refusal.code, refusal.message[:MAX_ERROR_CHARS])
    return decode(result.stdout, reply)
