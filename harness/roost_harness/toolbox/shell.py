"""The tools that run commands."""

import asyncio
import time
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from roost_harness.toolbox.tool import CallContext, Result, Tool
from roost_vm.errors import NotFoundError
from roost_vm.link.messages.agent_events import Delta
from roost_vm.link.messages.agent_workspace import JobState, KillJobs, StartJob, WatchJob

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
POLL_SECONDS = 20
LIVE_PAUSE_SECONDS = 0.1
"""The pause after each piece of live output, which bounds what a flood sends to the user's phone."""

Seconds = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]


class Bash(Tool, frozen=True):
    """Run a command in a new bash, with no input and no terminal. Variables and `cd` do not carry over to the next
    call. Long output loses its middle. A command is killed at its timeout; give servers and long work `background`,
    which has no timeout and returns an id for the `job` tool."""

    tool_name = "bash"
    effect = "run"

    command: Annotated[str, Meta(min_length=1, max_length=100_000)]
    timeout_seconds: Seconds = DEFAULT_SECONDS
    background: bool = False

    async def run(self, context: CallContext) -> Result:
        await start(context, self.command, None if self.background else self.timeout_seconds)
        return await self._collect(context)

    async def resume(self, context: CallContext) -> Result | None:
        try:
            await context.workspace.watch_job(WatchJob(context.assignment.key, context.key))
            return await self._collect(context)
        except NotFoundError:
            return None

    async def _collect(self, context: CallContext) -> Result:
        if self.background:
            return Result(f"Started in the background as job {context.key}.")
        return describe(await follow(context, context.key, until_paused=True))


class Job(Tool, frozen=True):
    """Look after a background job: `read` its output so far, `wait` until it ends or `timeout_seconds` pass, or
    `kill` it. A job keeps the machine awake after your turn, unless it is a server that prints nothing."""

    tool_name = "job"

    id: str
    action: Literal["read", "wait", "kill"] = "read"
    timeout_seconds: Seconds = DEFAULT_SECONDS

    async def run(self, context: CallContext) -> Result:
        if self.action == "kill":
            await context.workspace.kill_jobs(KillJobs(context.assignment.key, self.id))
        state = await follow(context, self.id, self.timeout_seconds if self.action == "wait" else 0, until_paused=True)
        result = describe(state)
        return Result(result.output) if state.ending == "killed" else result


async def start(
    context: CallContext,
    command: str,
    timeout_seconds: float | None,
    directory: str | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Start the job of this call, in the background if it has no timeout."""
    assignment = context.assignment
    identity = {"ROOST_ROLE": assignment.role, "ROOST_CONVERSATION": assignment.conversation_id}
    await context.workspace.start_job(
        StartJob(
            assignment.key,
            context.key,
            command,
            directory or assignment.directory,
            identity | dict(environment or {}),
            timeout_seconds,
            background=timeout_seconds is None,
        )
    )


async def follow(
    context: CallContext, job_id: str, seconds: float = float("inf"), until_paused: bool = False
) -> JobState:
    """Show a job's output live until it ends or `seconds` pass, then return its state with all its output."""
    owner, offset = context.assignment.key, 0
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        state = await context.workspace.watch_job(WatchJob(owner, job_id, offset, min(left, POLL_SECONDS)))
        if state.ending and offset == 0:
            return state
        if state.ending or (state.paused and until_paused):
            break
        offset = state.offset
        if state.output:
            await context.transcript.show(Delta("output", state.output, call_id=context.call_id or None))
            await asyncio.sleep(LIVE_PAUSE_SECONDS)
    return await context.workspace.watch_job(WatchJob(owner, job_id))


def describe(state: JobState) -> Result:
    match state.ending:
        case None if state.paused:
            note = (
                "Paused, most likely because the machine is over its limit on disk or on memory, where /tmp counts. "
                "It goes on once there is room: delete files, or end it with `kill -9`."
            )
        case None:
            return Result(f"{state.output}\n[Still running.]".lstrip("\n"))
        case "exited" if state.exit_status == 0:
            return Result(state.output)
        case "exited":
            note = f"Exit status {state.exit_status}."
        case "timeout":
            note = "Killed at its timeout. Give it a longer `timeout_seconds`, or run it in the background."
        case "killed":
            note = "Killed."
    return Result(f"{state.output.rstrip()}\n[{note}]".lstrip("\n"), "error")
