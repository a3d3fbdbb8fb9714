"""The links to the harness's daemon in each awake machine."""

import asyncio
import contextlib
from typing import TypeVar

from roost_harness.inner_link import pipe_over
from roost_server.machines import Machine
from roost_vm.errors import UnavailableError
from roost_vm.link import Link, LinkLostError, Services, Stream
from roost_vm.link.messages.agent import MAX_MESSAGE_BYTES, AttachHarness, RestartHarness, UseWorkspace
from roost_vm.link.messages.agent_workspace import Operation
from roost_vm.link.messages.core import Daemon
from roost_vm.tasks import first_of

T = TypeVar("T")

DAEMON = Daemon("roost_harness.daemon")
START_SECONDS = 180
"""Generous, for an emulated machine on a busy host."""
OPERATION_SECONDS = 300


class _Attachment:
    def __init__(self) -> None:
        self.link: Link | None = None
        self.has_token = False
        self.restarted_for: bool | None = None
        self.changed = asyncio.Event()


class Harnesses:
    def __init__(self) -> None:
        self._attachments: dict[str, _Attachment] = {}

    async def attach(self, machine: Machine, request: AttachHarness, stream: Stream) -> None:
        """The host service. A machine has one daemon, so a new one replaces the one before."""
        async with pipe_over(stream) as pipe:
            link = await Link.dial(pipe, Services())
            attachment = self._attachments.setdefault(machine.id, _Attachment())
            if attachment.link:
                attachment.link.close()
            attachment.link, attachment.has_token = link, request.has_token
            attachment.changed.set()
            with contextlib.closing(link):
                await link.closed()

    def attached(self, machine: Machine) -> Link | None:
        attachment = self._attachments.get(machine.id)
        link = attachment and attachment.link
        return link if link and not link.is_closed and machine.link else None

    async def connect(self, machine: Machine, outer: Link, token_wanted: bool | None = None) -> Link:
        """Start the daemon if need be. It is restarted once if it has a token and should not, or the reverse."""
        attachment = self._attachments.setdefault(machine.id, _Attachment())
        try:
            async with asyncio.timeout(START_SECONDS):
                link = await self._await_daemon(machine, outer, attachment)
                if token_wanted not in (None, attachment.has_token, attachment.restarted_for):
                    attachment.restarted_for = token_wanted
                    link.open(RestartHarness())
                    await link.closed()
                    link = await self._await_daemon(machine, outer, attachment)
        except TimeoutError:
            raise UnavailableError("The agent's program did not start in the machine. Restart the machine.") from None
        if token_wanted == attachment.has_token:
            attachment.restarted_for = None
        return link

    async def _await_daemon(self, machine: Machine, outer: Link, attachment: _Attachment) -> Link:
        while not (link := self.attached(machine)):
            attachment.changed.clear()
            await outer.call(DAEMON)
            await first_of(attachment.changed.wait(), outer.closed())
        return link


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
