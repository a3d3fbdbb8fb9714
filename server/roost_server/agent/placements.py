"""One run of the agent loop, in the user's machine or on the host."""

import contextlib

from roost_harness.contract import CutOffError
from roost_harness.history import Histories
from roost_harness.lazy_model import Models
from roost_harness.loop import Loop
from roost_server.agent.harnesses import Harnesses, perform
from roost_server.agent.remote_workspace import RemoteWorkspace
from roost_server.agent.transcript import StoredTranscript
from roost_server.conversations.shapes import AgentPreferences, Placement
from roost_server.inference.choosing import ModelChooser
from roost_server.inference.loopback import LoopbackModel
from roost_server.inference.provider import Provider
from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_server.store.database import Database
from roost_vm.errors import ForbiddenError, RoostError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.messages.agent import Assignment, AttendTurn, LoadModel, RunTurn, RunTurnAt
from roost_vm.link.messages.agent_workspace import Done, KillJobs


class NoMachineError(RoostError):
    """The machine could not be woken."""

    code = "no_machine"


async def wake_for_turn(machine: Machine) -> Link:
    try:
        return await machine.wake("a message")
    except ForbiddenError:
        raise  # The user is suspended, and their message is not to be tried again at the next wake.
    except RoostError as error:
        raise NoMachineError(str(error)) from None


class Placements:
    def __init__(self, harnesses: Harnesses, chooser: ModelChooser, loopback: LoopbackModel, db: Database) -> None:
        self._harnesses = harnesses
        self._chooser = chooser
        self._loopback = loopback
        self._db = db
        self._histories = Histories()
        self._models = Models()

    async def run(
        self,
        where: Placement,
        machine: Machine,
        provider: Provider,
        assignment: Assignment,
        transcript: StoredTranscript,
    ) -> None:
        """Raises `CutOffError` if another run should carry on, and `RoostError` if the turn has failed."""
        try:
            await (self._on_host if where == "host" else self._in_guest)(machine, provider, assignment, transcript)
        except LinkLostError as error:
            raise CutOffError(str(error)) from None

    async def attend(self, machine: Machine, request: AttendTurn, transcript: StoredTranscript) -> None:
        """As `run`, for an agent that the user brings. That is always in the machine, and may have its own sign-in."""
        try:
            await self._serve(machine, request, transcript)
        except LinkLostError as error:
            raise CutOffError(str(error)) from None

    async def prepare(self, chosen: AgentPreferences, machine: Machine, *, wake: bool) -> None:
        """Do now what a first turn would have to wait for."""
        if not machine.abilities.agent:
            return
        api = (await self._chooser.choose(machine.user_id, chosen.model)).provider.api
        if chosen.placement == "host":
            await self._models.prepare(api)
        elif not wake and self._harnesses.attached(machine):
            return  # A turn has started the harness, and this would only slow that turn down.
        elif outer := (await machine.wake("a message is being written") if wake else machine.link):
            await (await self._harnesses.connect(machine, outer)).call(LoadModel(api))

    async def _in_guest(
        self, machine: Machine, provider: Provider, assignment: Assignment, transcript: StoredTranscript
    ) -> None:
        request = RunTurn(assignment) if provider.built_in else RunTurnAt(assignment, provider.name, provider.api)
        await self._serve(machine, request, transcript)

    async def _serve(self, machine: Machine, request: RunTurn | AttendTurn, transcript: StoredTranscript) -> None:
        with machine.hold("the agent is at work"):
            link = await self._harnesses.connect(machine, await wake_for_turn(machine))
            with link.open(request) as stream:
                await transcript.serve(stream)

    async def _on_host(
        self, machine: Machine, provider: Provider, assignment: Assignment, transcript: StoredTranscript
    ) -> None:
        endpoint = await self._loopback.endpoint(machine.user_id, provider.name)
        model = self._models.at(endpoint.base_url, endpoint.api_key, provider.api)
        with contextlib.ExitStack() as holds, self._histories.borrow(assignment) as history:
            workspace = RemoteWorkspace(machine, self._harnesses, self._db, holds)
            await Loop(assignment, model, transcript, workspace, history).run()

    async def close(self) -> None:
        await self._models.close()

    async def kill_jobs(self, machine: Machine, request: KillJobs, worth_waking: bool) -> None:
        link = self._harnesses.attached(machine)
        if not link and worth_waking and machine.state not in (State.OFF, State.FAILED):
            link = await self._harnesses.connect(machine, await machine.wake("stopping a command"))
        if link:
            await perform(link, request, Done)
