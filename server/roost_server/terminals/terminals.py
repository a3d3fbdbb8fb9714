"""A machine's terminals, for the rest of the server."""

import asyncio
from typing import TypeVar

from roost_server.machines.machine import Machine
from roost_server.terminals.channel import ViewerChannel, local_channels
from roost_server.terminals.console import Console, ConsoleViewer
from roost_server.terminals.relay import ViewerRelay
from roost_server.terminals.saved import SavedScreens
from roost_vm.errors import ConflictError, RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError, Request
from roost_vm.link.messages import terminals as wire
from roost_vm.tasks import first_of

T = TypeVar("T")

ANSWER_SECONDS = 60


class Terminals:
    def __init__(self, saved: SavedScreens) -> None:
        self._saved = saved
        self._viewers: dict[tuple[str, str], asyncio.Event] = {}

    async def list(self, machine: Machine) -> list[wire.TerminalInfo]:
        """Never wakes the machine."""
        if link := machine.link:
            try:
                return (await _call(link, wire.ListTerminals(), wire.TerminalList)).terminals
            except LinkLostError:
                pass  # It has just gone to sleep.
        return [screen.info for screen in await self._saved.load(machine)]

    async def ask(self, machine: Machine, request: Request, reply: type[T]) -> T:
        """Wake the machine, and make one of the calls in `link.messages.terminals`."""
        with machine.hold("a terminal"):
            return await _call(await machine.wake("a terminal"), request, reply)

    async def pass_back(self, machine: Machine, request: Request, reply: type[T]) -> T:
        """Make a call for a program in the machine. What comes from inside must not keep the machine awake."""
        return await _call(await machine.next_link(), request, reply)

    async def serve(self, machine: Machine, attach: wire.Attach, viewer: ViewerChannel) -> None:
        """Speak the terminal protocol to the machine's owner, from just after `attach`."""
        request = wire.OpenViewer(
            viewer=f"owner:{attach.viewer}",
            name=attach.terminal,
            cols=attach.cols,
            rows=attach.rows,
            create=attach.create,
            reopen=attach.reopen,
            incarnation=attach.incarnation,
            offset=attach.offset,
        )
        await self.relay(machine, request, viewer, wake=attach.wake)

    async def relay(self, machine: Machine, request: wire.OpenViewer, viewer: ViewerChannel, *, wake: bool) -> None:
        """End the viewer's earlier socket, which may be dead and not know it: at a wake it could oust this one."""
        key, replaced = (machine.id, request.viewer), asyncio.Event()
        if earlier := self._viewers.get(key):
            earlier.set()
        self._viewers[key] = replaced
        try:
            await first_of(ViewerRelay(machine, request, viewer, self._saved).run(wake=wake), replaced.wait())
        finally:
            if not replaced.is_set():
                del self._viewers[key]
        if replaced.is_set():
            raise ConflictError("This viewer attached again somewhere else.")

    async def run_console(self, machine: Machine, name: str, console: Console) -> int | None:
        """Show a terminal on `console`, across sleeps, starting it if need be.

        Return the shell's exit status, or None if the console's input ended first.
        """
        viewer = ConsoleViewer(console, wire.checked_name(name))
        near, far = local_channels()

        async def serve() -> None:
            await self.serve(machine, viewer.attach_message(), far)
            await asyncio.Future()  # The viewer ends once it has read up to the exit.

        try:
            await first_of(serve(), viewer.converse(near), viewer.take_input())
        except RoostError:
            await console.write(viewer.display.leave())
            raise
        await console.write(viewer.display.leave())
        return viewer.exit_status


async def _call(link: Link, request: Request, reply: type[T]) -> T:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await link.call(request, reply)
    except TimeoutError:
        raise UnavailableError(f"The machine did not answer within {ANSWER_SECONDS} s. Try again.") from None
