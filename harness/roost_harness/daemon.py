"""The harness's process in a machine. It keeps the workspace, and runs the turns that the host hands it."""

import asyncio
import contextlib
import gc
import importlib
import logging
import os
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING

from roost_harness.contract import CutOffError
from roost_harness.history import Histories
from roost_harness.inner_link import pipe_over
from roost_harness.lazy_model import Models
from roost_harness.link_transcript import LinkTranscript
from roost_harness.loop import Loop
from roost_harness.workspace.hooks import Hooks
from roost_harness.workspace.local import LocalWorkspace
from roost_harness.workspace.working import keep_awake
from roost_vm.errors import RoostError
from roost_vm.link import Link, LinkLostError, Services, Stream
from roost_vm.link.local import open_host
from roost_vm.link.messages.agent import (
    MAX_MESSAGE_BYTES,
    AttachHarness,
    AttendTurn,
    LoadModel,
    RunTurn,
    RunTurnAt,
    SetEnvironment,
    UseWorkspace,
)
from roost_vm.link.messages.agent_workspace import KillJobs, Operation
from roost_vm.link.messages.providers import BUILT_IN, TOKEN_VARIABLE, Api, provider_host
from roost_vm.tasks import Tasks, first_of

if TYPE_CHECKING:
    from roost_harness.agents.pool import Pool

HOOKS = Hooks(context=("memory", "context"), record=("memory", "record"))
MODEL_URL = "https://api.anthropic.com"
REATTACH_SECONDS = 0.05
REFUSED_SECONDS = 1
GC_ALLOCATIONS = 50_000
"""Between collections. At the default, importing the SDK spends much of its time in them."""


class Daemon:
    def __init__(self, environment: Mapping[str, str], tasks: Tasks) -> None:
        self._environment = environment
        self._workspace = LocalWorkspace(environment, HOOKS, tasks)
        self._histories = Histories()
        self._models = Models()
        self._agents: Pool | None = None
        self._tasks = tasks
        self._services = Services()
        self._services.stream(RunTurn, self._run_turn)
        self._services.stream(RunTurnAt, self._run_turn_at)
        self._services.stream(AttendTurn, self._attend_turn)
        self._services.stream(UseWorkspace, self._use_workspace)
        self._services.call(SetEnvironment, self._set_environment)
        self._services.call(LoadModel, self._load_model)

    async def serve(self) -> None:
        await first_of(self._serve_host(), keep_awake(self._workspace.jobs))

    async def _serve_host(self) -> None:
        while True:
            try:
                async with open_host(AttachHarness()) as stream, pipe_over(stream) as pipe:
                    link = await Link.answer(pipe, self._services)
                    with contextlib.closing(link):
                        await link.closed()
                await asyncio.sleep(REATTACH_SECONDS)
            except RoostError:
                await asyncio.sleep(REFUSED_SECONDS)

    async def _run_turn(self, request: RunTurn, stream: Stream) -> None:
        # Without that variable, Anthropic's own name is a tunnel for the user's sign-in.
        usual = MODEL_URL if "ANTHROPIC_API_KEY" in self._environment else f"https://{provider_host(BUILT_IN)}"
        await self._run_loop(request, stream, self._environment.get("ANTHROPIC_BASE_URL", usual), "anthropic")

    async def _run_turn_at(self, request: RunTurnAt, stream: Stream) -> None:
        await self._run_loop(request, stream, f"https://{provider_host(request.provider)}", request.api)

    async def _run_loop(self, request: RunTurn, stream: Stream, url: str, api: Api) -> None:
        self._tasks.spawn(self._models.prepare(api))  # Meanwhile the loop reads the log, clones and briefs.
        assignment = request.assignment
        model = self._models.at(url, self._environment.get(TOKEN_VARIABLE, ""), api)
        with self._histories.borrow(assignment) as history:
            loop = Loop(assignment, model, LinkTranscript(stream), self._workspace, history)
            await _while_open(stream, loop.run())

    async def _attend_turn(self, request: AttendTurn, stream: Stream) -> None:
        async def attend() -> None:
            pool = await asyncio.to_thread(importlib.import_module, "roost_harness.agents.pool")
            self._agents = agents = self._agents or pool.Pool(self._workspace, self._tasks)
            await agents.attend(request, LinkTranscript(stream))

        await _while_open(stream, attend())

    async def _use_workspace(self, _: UseWorkspace, stream: Stream) -> None:
        async def answer() -> None:
            if operation := await stream.receive(Operation, MAX_MESSAGE_BYTES):
                if self._agents and isinstance(operation, KillJobs) and not operation.job_id:
                    await self._agents.stop(operation.owner, for_good=operation.background_too)
                await stream.send(await self._workspace.perform(operation))

        await _while_open(stream, answer())

    async def _load_model(self, request: LoadModel) -> None:
        await self._models.prepare(request.api)

    async def _set_environment(self, request: SetEnvironment) -> None:
        self._environment = request.variables
        self._workspace.use_environment(request.variables)


async def _while_open(stream: Stream, work: Awaitable[None]) -> None:
    try:
        await first_of(work, stream.closed())
    except CutOffError as error:
        raise LinkLostError(str(error)) from None


async def main() -> None:
    async with Tasks() as tasks:
        await Daemon(os.environ, tasks).serve()


if __name__ == "__main__":
    logging.basicConfig(format="harness: %(message)s")
    gc.set_threshold(GC_ALLOCATIONS)
    asyncio.run(main())
