"""The three things that the agent loop knows: a model, a transcript and a workspace."""

from collections.abc import Awaitable, Callable
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from roost_vm.errors import RoostError
from roost_vm.link.messages.agent import AnyConsultation, Ruling
from roost_vm.link.messages.agent_events import Block, Delta, Entry, HarnessEvent, Reply
from roost_vm.link.messages.agent_workspace import (
    Brief,
    Briefing,
    Done,
    Edited,
    EditFile,
    FileChange,
    Instructions,
    JobState,
    KillJobs,
    LoadSkill,
    LookAtTerminal,
    PreviewChange,
    SaveFile,
    StartJob,
    View,
    ViewFile,
    WatchJob,
)

Show: TypeAlias = Callable[[Delta], Awaitable[None]]
Remedy: TypeAlias = Literal["none", "retry", "compact"]


class Said(Struct):
    """One message of the model's history."""

    role: Literal["user", "assistant"]
    content: list[Block]


class Prompt(Struct, frozen=True):
    model: str
    system: str
    tools: list[Block]
    messages: list[Said]
    reply_tokens: int
    thinking: bool | None = None
    """None leaves it to the model."""
    may_call_tools: bool = True


class ModelError(RoostError):
    """A request to the model failed. `remedy` is what may help."""

    code = "provider_failed"

    def __init__(self, message: str, remedy: Remedy = "none", retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy
        self.retry_after_seconds = retry_after_seconds


class CutOffError(Exception):
    """The transcript or the workspace went out of reach. The turn is still open, and a later run resumes it."""


class Model(Protocol):
    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        """Make one request, showing its text as it arrives. Raises `ModelError`; cancelling ends the request."""


class Transcript(Protocol):
    """One conversation's log, and through it the people and agents who take part. May raise `CutOffError`."""

    async def read(self, after: int) -> list[Entry]:
        """Return some of the entries past `after`, in order; none only at the end of the log."""

    async def append(self, event: HarnessEvent) -> Entry:
        """Return once the event is committed."""

    async def show(self, delta: Delta) -> None: ...

    async def consult(self, consultation: AnyConsultation) -> Ruling:
        """After a `pending` ruling the loop must return. It is run again when there is news."""


class Workspace(Protocol):
    """The user's machine. A `RoostError` is a failure to tell the model about. May raise `CutOffError`."""

    async def start_job(self, request: StartJob) -> Done: ...

    async def watch_job(self, request: WatchJob) -> JobState: ...

    async def kill_jobs(self, request: KillJobs) -> Done: ...

    async def view_file(self, request: ViewFile) -> View: ...

    async def save_file(self, request: SaveFile) -> Done: ...

    async def edit_file(self, request: EditFile) -> Edited: ...

    async def preview_change(self, request: PreviewChange) -> FileChange: ...

    async def look_at_terminal(self, request: LookAtTerminal) -> View: ...

    async def brief(self, request: Brief) -> Briefing: ...

    async def load_skill(self, request: LoadSkill) -> Instructions: ...
