"""What a tool is, and what it has to work with."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from msgspec import Struct

from roost_harness.contract import Transcript, Workspace
from roost_vm.link.messages.agent import AnyConsultation, Assignment, Ruling
from roost_vm.link.messages.agent_events import Image, ToolOutcome
from roost_vm.link.messages.agent_workspace import FileChange


class MustWaitError(Exception):
    """The call cannot go on until the user or a task agent has done something."""


@dataclass(frozen=True)
class Result:
    output: str
    outcome: ToolOutcome = "ok"
    images: list[Image] = field(default_factory=list)


@dataclass(frozen=True)
class CallContext:
    """The surroundings of one call."""

    assignment: Assignment
    workspace: Workspace
    transcript: Transcript
    key: str
    call_id: str

    async def consult(self, consultation: AnyConsultation) -> Ruling:
        ruling = await self.transcript.consult(consultation)
        if ruling.state == "pending":
            raise MustWaitError
        return ruling


class Tool(Struct, forbid_unknown_fields=True, frozen=True):
    """One call. A subclass's fields are the tool's input, and its docstring is what the model is told about it."""

    tool_name: ClassVar[str]
    effect: ClassVar[Literal["edit", "run"] | None] = None
    """What kind of change it makes, which decides whether it needs approval. Without one it is safe to repeat."""
    main_only: ClassVar[bool] = False

    async def run(self, context: CallContext) -> Result:
        raise NotImplementedError

    async def preview(self, context: CallContext) -> FileChange:
        """What it would do to its file. A tool whose effect is `edit` has this."""
        raise NotImplementedError

    async def resume(self, context: CallContext) -> Result | None:
        """Finish a call that an earlier run started. None means that its outcome cannot be known."""
        return None if self.effect else await self.run(context)
