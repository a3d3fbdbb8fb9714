"""The operations of a machine's workspace, which the host sends on a `UseWorkspace` stream."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link.messages.agent_events import Image, Sentence
from roost_vm.link.messages.agent_marks import MarkOperation

MAX_PATCH_CHARS = 256 * 1024


class Done(Struct, frozen=True):
    pass


class StartJob(Struct, frozen=True, tag="job.start"):
    """Run a shell command, unless the conversation already has this job. Answered with `Done`.

    A job outlives whoever started it, so a turn that was cut off can still collect its result.
    """

    owner: str
    """The conversation's `Assignment.key`."""
    job_id: str
    command: str
    directory: str
    environment: dict[str, str] = {}
    timeout_seconds: float | None = None
    background: bool = False


class WatchJob(Struct, frozen=True, tag="job.watch"):
    """Wait for output past `offset` or for the job's end. Answered with `JobState`, or `NotFoundError`."""

    owner: str
    job_id: str
    offset: int = 0
    wait_seconds: float = 0


class JobState(Struct, frozen=True):
    output: str
    """What came after the offset asked for, with its middle cut out if it is long."""
    offset: int
    ending: Literal["exited", "timeout", "killed"] | None = None
    exit_status: int | None = None
    paused: bool = False
    """The job is stopped, as the host stops the programs of a sandbox that is over a limit."""


class KillJobs(Struct, frozen=True, tag="job.kill"):
    """End one job, or else all those of a conversation that are not in the background. Answered with `Done`."""

    owner: str
    job_id: str | None = None
    background_too: bool = False


class ViewFile(Struct, frozen=True, tag="file.view"):
    """Answered with `View`. In all three file requests, a relative `path` starts at `directory`."""

    directory: str
    path: str
    first_line: int = 1
    lines: int = 2000


class View(Struct, frozen=True):
    text: str
    image: Image | None = None


class SaveFile(Struct, frozen=True, tag="file.save"):
    """Answered with `Done`."""

    directory: str
    path: str
    content: str


class EditFile(Struct, frozen=True, tag="file.edit"):
    """Answered with `Edited`."""

    directory: str
    path: str
    old: str
    new: str
    every: bool = False


class Edited(Struct, frozen=True):
    replacements: int


class PreviewChange(Struct, frozen=True, tag="file.preview"):
    """Work out what a request would do, and change nothing. Answered with `FileChange`, or the request's error."""

    request: SaveFile | EditFile


class FileChange(Struct, frozen=True):
    """What a write or an edit would do to a file as it is now."""

    paths: Annotated[list[Annotated[str, Meta(max_length=4096)]], Meta(max_length=3)] = []
    """Where the file really is: from the root, and if it is below them, from `~` and from the conversation's folder."""
    version: Annotated[str, Meta(max_length=64)] = ""
    """Of the file as it is."""
    patch: Annotated[str, Meta(max_length=MAX_PATCH_CHARS)] = ""
    """A unified diff. Without one, `summary` says why."""
    summary: Sentence = ""


class LookAtTerminal(Struct, frozen=True, tag="terminal"):
    """Type `keys` if there are any, and Enter if asked. Answered with the screen as a `View`."""

    name: str
    history_lines: int = 0
    keys: str | None = None
    enter: bool = False


class Brief(Struct, frozen=True, tag="brief"):
    """Gather what a new conversation should know. Answered with `Briefing`."""

    directory: str


class SkillSummary(Struct, frozen=True):
    name: str
    description: str
    folder: str = ""


class Instructions(Struct, frozen=True):
    path: str
    text: str


class Briefing(Struct, frozen=True):
    skills: list[SkillSummary] = []
    instructions: list[Instructions] = []
    context: str = ""
    """What the context hook printed."""


class LoadSkill(Struct, frozen=True, tag="skill"):
    """Answered with `Instructions`."""

    directory: str
    name: str


class RecordTurn(Struct, frozen=True, tag="record"):
    """Hand a finished turn to the record hook. Answered with `Done`. After a crash, one may come twice."""

    conversation_id: str
    title: str
    seq: int
    ended_at: float
    text: str


class ReadDiff(Struct, frozen=True, tag="diff"):
    """Answered with `Diff`."""

    directory: str
    base: Literal["head", "upstream"] = "head"


class ChangedFile(Struct, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    added: Annotated[int, Meta(ge=0)]
    removed: Annotated[int, Meta(ge=0)]
    binary: bool
    patch: str
    version: str = ""
    """Of this very change. A commit or a discard that names it applies to no other."""
    old_path: str = ""
    """Where a renamed file was."""
    cut: bool = False
    """The patch is only the start of the change, or none of it."""


class Diff(Struct, frozen=True):
    directory: str
    branch: str
    files: list[ChangedFile]
    truncated: bool
    unlisted: int = 0
    """How many more files have changed."""


Operation: TypeAlias = (
    StartJob
    | WatchJob
    | KillJobs
    | ViewFile
    | SaveFile
    | EditFile
    | PreviewChange
    | LookAtTerminal
    | Brief
    | LoadSkill
    | RecordTurn
    | ReadDiff
    | MarkOperation
)
