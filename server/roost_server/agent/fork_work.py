"""Asks a conversation's fork what was done in it, and carries that to another machine. The host reads none of it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from roost_server.machines.commands.plain_text import plain
from roost_server.machines.commands.running import MAX_OUTPUT_BYTES, Command, Result, run
from roost_server.machines.machine import Machine
from roost_vm.errors import ConflictError, RoostError, TooLargeError, UnavailableError
from roost_vm.link import Link
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.link.messages.forks import ForkMerge, ForkWork
from roost_vm.link.stream import decode
from roost_vm.tasks import Tasks

MODULE = "roost_harness.forks"
WORK_SECONDS = 540
COMPLAINT_BYTES = 1000
UNRECORDED = "How this fork began could not be recorded, so its work cannot be merged. Push it, or copy it out."


async def record_start(machine: Machine, link: Link) -> None:
    """Only until a first boot has succeeded. A later record would hide all that was done before it."""
    if machine.record.row.conversation_id and not machine.record.row.boot_id:
        try:
            async with _in_time():
                _checked(machine, await run(link, _command("record", machine.id)))
        except RoostError as error:
            machine.alert(f"{UNRECORDED} {error}")


async def survey(fork: Machine) -> ForkWork:
    with fork.hold("a merge"):
        link = await fork.wake("a merge")
        async with _in_time():
            work: ForkWork = decode(_checked(fork, await run(link, _command("survey", fork.id))), ForkWork)
    return work


async def carry(fork: Machine, target: Machine, version: str, keep_both: bool) -> ForkMerge:
    how = "keep-both" if keep_both else "refuse"
    with fork.hold("a merge"), target.hold("a merge"):
        sending, receiving = await fork.wake("a merge"), await target.wake("a merge")
        with (
            Command(sending, _command("pack", fork.id, version)) as packing,
            Command(receiving, _command("merge", name_of(fork.id), how)) as merging,
        ):
            async with _in_time(), Tasks() as tasks:
                answer = tasks.spawn(_collect(merging))
                complaint = b""
                async for channel, data in packing.output():
                    if channel is Channel.STDOUT:
                        await merging.write(data)
                    else:
                        complaint = (complaint + data)[-COMPLAINT_BYTES:]
                await merging.end_input()
                merged = await answer
    _checked(fork, Result(packing.status or 0, b"", complaint))
    outcome: ForkMerge = decode(_checked(target, merged), ForkMerge)
    return outcome


def name_of(fork_id: str) -> str:
    return f"fork-{fork_id[:5]}"


async def _collect(command: Command) -> Result:
    written = {Channel.STDOUT: b"", Channel.STDERR: b""}
    async for channel, data in command.output():
        written[channel] += data
        if len(written[channel]) > MAX_OUTPUT_BYTES:
            raise TooLargeError(f"The merge printed more than the limit of {MAX_OUTPUT_BYTES} bytes.")
    return Result(command.status or 0, written[Channel.STDOUT], written[Channel.STDERR])


def _command(*arguments: str) -> Exec:
    return Exec(list(arguments), module=MODULE, cwd="/")


def _checked(machine: Machine, result: Result) -> bytes:
    if not result.status:
        return result.stdout
    said = plain(result.stderr[-COMPLAINT_BYTES:].decode(errors="replace")).strip().rpartition("\n")[2]
    if MODULE in said:
        raise ConflictError(f"{machine.record.row.name} has run since before roost was upgraded. Restart it first.")
    raise ConflictError(said or f"The work on the fork's files ended with status {result.status}.")


@contextlib.asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(WORK_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError(f"The work on the fork's files did not end within {WORK_SECONDS} s.") from None
