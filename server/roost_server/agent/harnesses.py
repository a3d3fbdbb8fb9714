"""The links to the harness's daemon in each awake machine."""

import asyncio
import contextlib
from typing import TypeVar

from roost_harness.inner_link import pipe_over
from roost_server.machines.commands.running import run
from roost_server.machines.machine import Machine
from roost_vm.errors import ConflictError, UnavailableError
from roost_vm.link import Link, LinkLostError, Services, Stream
from roost_vm.link.messages.agent import MAX_MESSAGE_BYTES, AttachHarness, SetEnvironment, UseWorkspace
from roost_vm.link.messages.agent_workspace import Operation
from roost_vm.link.messages.core import Daemon, Exec
from roost_vm.tasks import first_of

T = TypeVar("T")

DAEMON = Daemon("roost_harness.daemon")
START_SECONDS = 180
"""Generous, for an emulated machine on a busy host."""
OPERATION_SECONDS = 300


class _Attachment:
    def __init__(self) -> None:
        self.link: Link | None = None
        self.changed = asyncio.Event()


class Harnesses:
    def __init__(self) -> None:
        self._attachments: dict[str, _Attachment] = {}

    async def attach(self, machine: Machine, _: AttachHarness, stream: Stream) -> None:
        """The host service. A machine has one daemon, so a new one replaces the one before."""
        require_agent(machine)
        async with pipe_over(stream) as pipe:
            link = await Link.dial(pipe, Services())
            attachment = self._attachments.setdefault(machine.id, _Attachment())
            if attachment.link:
                attachment.link.close()
            attachment.link = link
            attachment.changed.set()
            with contextlib.closing(link):
                await link.closed()

    def attached(self, machine: Machine) -> Link | None:
        attachment = self._attachments.get(machine.id)
        link = attachment and attachment.link
        return link if link and not link.is_closed and machine.link else None

    async def connect(self, machine: Machine, outer: Link) -> Link:
        """Start the daemon if need be, and bring its environment up to date."""
        require_agent(machine)
        attachment = self._attachments.setdefault(machine.id, _Attachment())
        try:
            async with asyncio.timeout(START_SECONDS):
                while not (link := self.attached(machine)):
                    attachment.changed.clear()
                    await outer.call(DAEMON)
                    await first_of(attachment.changed.wait(), outer.closed())
                await link.call(SetEnvironment(await _environment(outer)))
        except TimeoutError:
            raise UnavailableError("The agent's program did not start in the machine. Restart the machine.") from None
        return link


def require_agent(machine: Machine) -> None:
    if not machine.abilities.agent:
        raise ConflictError("This machine has only terminals and files. The agent works in a hosted machine.")


async def _environment(outer: Link) -> dict[str, str]:
    printed = (await run(outer, Exec(["env", "-0"]))).stdout.decode(errors="replace")
    return dict(each.split("=", 1) for each in printed.split("\0") if "=" in each)


async def perform(link: Link, operation: Operation, answer: type[T]) -> T:
    try:
        with link.open(UseWorkspace()) as stream:
            async with asyncio.timeout(OPERATION_SECONDS):
                await stream.send(operation)
                received = await stream.receive(answer, MAX_MESSAGE_BYTES)
    except TimeoutError:
        raise UnavailableError(f"The machine did not answer within {OPERATION_SECONDS} s.") from None
    if received is None:
        raise LinkLostError("The machine closed the stream without an answer.")
    return received
