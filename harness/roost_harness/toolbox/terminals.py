"""The tools that read and type into the user's terminals."""

from typing import Annotated

from msgspec import Meta

from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.link.messages.agent_workspace import LookAtTerminal


class TerminalRead(Tool, frozen=True):
    """Read what one of the user's terminals shows, with `history_lines` of what has scrolled off, and learn the names
    of the others."""

    tool_name = "terminal_read"

    name: Annotated[str, Meta(max_length=200)] = "main"
    history_lines: Annotated[int, Meta(ge=0, le=2000)] = 0

    async def run(self, context: CallContext) -> Result:
        return Result((await context.workspace.look_at_terminal(LookAtTerminal(self.name, self.history_lines))).text)


class TerminalType(Tool, frozen=True):
    """Type into one of the user's terminals, where they can see it, and get the screen back. Control characters work:
    \\u0003 is Ctrl-C. For commands of your own, use `bash`."""

    tool_name = "terminal_type"
    effect = "run"

    text: Annotated[str, Meta(max_length=4000)]
    name: Annotated[str, Meta(max_length=200)] = "main"
    enter: bool = True

    async def run(self, context: CallContext) -> Result:
        request = LookAtTerminal(self.name, keys=self.text, enter=self.enter)
        return Result((await context.workspace.look_at_terminal(request)).text)
