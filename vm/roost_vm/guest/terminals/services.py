"""The machine's terminals by name, and the link services that reach them."""

import asyncio
import itertools
import signal
from collections import deque

from roost_vm.errors import ConflictError, LimitError, NotFoundError
from roost_vm.guest.guest import Guest
from roost_vm.guest.terminals.inflow import Typist
from roost_vm.guest.terminals.terminal import Terminal
from roost_vm.guest.terminals.viewer import Viewer
from roost_vm.link import Stream
from roost_vm.link.messages import terminals as wire

EVENT_SECONDS = 0.1
"""The least time between two lists to the host: a program may set its title thousands of times a second."""
WAITING_ATTENTIONS = 16
ENTER_SECONDS = 0.15
"""Some programs take an Enter that comes right behind text for part of a paste."""
MAX_TEXT_CHARS = 512 * 1024
REMEMBERED_NAMES = 1024


class Terminals:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._named: dict[str, Terminal] = {}
        self._former: deque[tuple[str, int]] = deque(maxlen=REMEMBERED_NAMES)
        """Names that a close or a rename freed, oldest first, each with the incarnation that had it."""
        self._changed = asyncio.Event()
        self._attentions: deque[wire.Attention] = deque(maxlen=WAITING_ATTENTIONS)

    async def view(self, request: wire.OpenViewer, stream: Stream) -> None:
        terminal = self._by_incarnation(request.incarnation)
        if terminal is None:
            if request.name is None:
                raise NotFoundError("That terminal has ended.")
            terminal = self._named.get(request.name)
            if terminal is None and not request.reopen and (former := dict(self._former).get(request.name)):
                terminal = self._by_incarnation(former)
                if terminal is None:
                    await stream.send(wire.Exit(128 + signal.SIGHUP, closed=True))
                    return
            if request.create and (terminal is None or (request.reopen and terminal.exit_status is not None)):
                terminal = self._start(request.name, request.cols, request.rows)
            terminal = terminal or self._find(request.name)
        await Viewer(terminal, request, stream).serve()

    async def list(self, _: wire.ListTerminals) -> wire.TerminalList:
        return wire.TerminalList([terminal.info for terminal in self._named.values()])

    async def create(self, request: wire.CreateTerminal) -> wire.TerminalInfo:
        name = request.name or next(name for name in map(str, itertools.count(1)) if name not in self._named)
        self._require_free(name)
        return self._start(name, request.cols, request.rows).info

    async def rename(self, request: wire.RenameTerminal) -> wire.TerminalInfo:
        terminal = self._find(request.name)
        if request.new_name != request.name:
            self._require_free(request.new_name)
            self._named.pop(request.new_name, None)
            self._former.append((terminal.name, terminal.incarnation))
            terminal.rename(request.new_name)
            self._named = {each.name: each for each in self._named.values()}
        return terminal.info

    async def close(self, request: wire.CloseTerminal) -> wire.TerminalInfo:
        terminal = self._find(request.name)
        del self._named[request.name]
        self._former.append((terminal.name, terminal.incarnation))
        terminal.closed = True
        self._guest.tasks.spawn(terminal.hang_up())
        self._changed.set()
        return terminal.info

    async def read(self, request: wire.ReadScreen) -> wire.ScreenText:
        terminal = self._find(request.name)
        screen = terminal.emulator
        text = screen.text(request.history_lines)[-MAX_TEXT_CHARS:]
        return wire.ScreenText(text, *screen.size, *screen.cursor, terminal.exit_status)

    async def type(self, request: wire.TypeText) -> wire.TerminalInfo:
        terminal = self._find(request.name)
        terminal.require_running()
        await terminal.input_room()
        terminal.type(Typist(), 0, request.text.encode())
        if request.enter:
            await asyncio.sleep(ENTER_SECONDS if request.text else 0)
            terminal.type(Typist(), 0, b"\r")
        return terminal.info

    async def draw(self, request: wire.DrawScreen, stream: Stream) -> None:
        if terminal := self._by_incarnation(request.incarnation):
            await stream.write(terminal.emulator.draw()[0])

    async def watch(self, _: wire.WatchTerminals, stream: Stream) -> None:
        told = None
        while True:
            self._changed.clear()
            if (terminals := [terminal.info for terminal in self._named.values()]) != told:
                await stream.send(wire.ListChanged(told := terminals))
            while self._attentions:
                await stream.send(self._attentions.popleft())
            await asyncio.sleep(EVENT_SECONDS)
            await self._changed.wait()

    def _start(self, name: str, cols: int, rows: int) -> Terminal:
        if name not in self._named and len(self._named) >= wire.MAX_TERMINALS:
            ended = next((each.name for each in self._named.values() if each.exit_status is not None), None)
            if ended is None:
                raise LimitError(f"The machine has its limit of {wire.MAX_TERMINALS} terminals. Close one.")
            del self._named[ended]
        guest = self._guest
        terminal = Terminal(guest.space, name, (cols, rows), self._changed.set, self._attend, guest.printed)
        self._named[name] = terminal
        guest.tasks.spawn(terminal.run())
        self._changed.set()
        return terminal

    def _attend(self, attention: wire.Attention) -> None:
        self._attentions.append(attention)
        self._changed.set()

    def _by_incarnation(self, incarnation: int | None) -> Terminal | None:
        return next((terminal for terminal in self._named.values() if terminal.incarnation == incarnation), None)

    def _find(self, name: str) -> Terminal:
        if name not in self._named:
            raise wire.no_such_terminal(name, self._named)
        return self._named[name]

    def _require_free(self, name: str) -> None:
        if name in self._named and self._named[name].exit_status is None:
            raise ConflictError(f"A terminal named {name} is already running. Choose another name.")


def install(guest: Guest) -> None:
    terminals = Terminals(guest)
    guest.services.stream(wire.OpenViewer, terminals.view)
    guest.services.stream(wire.DrawScreen, terminals.draw)
    guest.services.stream(wire.WatchTerminals, terminals.watch)
    guest.services.call(wire.ListTerminals, terminals.list)
    guest.services.call(wire.CreateTerminal, terminals.create)
    guest.services.call(wire.RenameTerminal, terminals.rename)
    guest.services.call(wire.CloseTerminal, terminals.close)
    guest.services.call(wire.ReadScreen, terminals.read)
    guest.services.call(wire.TypeText, terminals.type)
