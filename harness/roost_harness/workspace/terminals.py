"""The user's terminals, which init keeps and the host passes requests on to."""

import asyncio

from roost_vm.errors import NotFoundError
from roost_vm.link import Link
from roost_vm.link.messages.agent_workspace import LookAtTerminal, View
from roost_vm.link.messages.terminals import (
    CreateTerminal,
    ListTerminals,
    ReadScreen,
    ScreenText,
    TerminalList,
    TypeText,
)

SETTLE_SECONDS = 0.25
SETTLE_LOOKS = 12
"""After typing, the screen is read when it has stopped changing, or after this many looks."""


async def look(host: Link, request: LookAtTerminal) -> View:
    names = [terminal.name for terminal in (await host.call(ListTerminals(), TerminalList)).terminals]
    others = ", ".join(name for name in names if name != request.name) or "none"
    read = ReadScreen(request.name, request.history_lines)
    if request.name not in names:
        if request.keys is None:
            raise NotFoundError(f"There is no terminal named {request.name!r}. Open terminals: {others}.")
        await host.call(CreateTerminal(request.name))
    if request.keys is None:
        screen = await host.call(read, ScreenText)
    else:
        await host.call(TypeText(request.name, request.keys, request.enter))
        screen = await _settled(host, read)
    ended = "" if screen.exit_status is None else f"Its shell ended with status {screen.exit_status}. "
    return View(f"{screen.text.rstrip()}\n[{ended}Other terminals: {others}.]")


async def _settled(host: Link, read: ReadScreen) -> ScreenText:
    screen = await host.call(read, ScreenText)
    for _ in range(SETTLE_LOOKS):
        await asyncio.sleep(SETTLE_SECONDS)
        before, screen = screen, await host.call(read, ScreenText)
        if screen == before:
            break
    return screen
