"""The routes about variables and dotfiles."""

from roost_server.accounts.audit import AuditLog
from roost_server.environment.dotfiles import Dotfiles
from roost_server.environment.shapes import (
    DOTFILES_PATH,
    VARIABLES_PATH,
    DotfilesChoice,
    DotfilesView,
    Variable,
    VariableChange,
)
from roost_server.environment.variables import Variables
from roost_server.http.routing import Call, route
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines


class EnvironmentRoutes:
    def __init__(self, machines: Machines, variables: Variables, dotfiles: Dotfiles, audit: AuditLog) -> None:
        self._machines = machines
        self._variables = variables
        self._dotfiles = dotfiles
        self._audit = audit

    async def _machine(self, call: Call) -> Machine:
        return await self._machines.of(call.user.id, call.query("machine"))

    @route("GET", VARIABLES_PATH)
    async def list_variables(self, call: Call) -> list[Variable]:
        """Your plain environment variables, which every program in your hosted machines can read."""
        return await self._variables.of(call.user.id)

    @route("PATCH", VARIABLES_PATH)
    async def change_variables(self, call: Call, body: VariableChange) -> list[Variable]:
        """Set and unset variables, for programs that start from now on."""
        await self._variables.change(call.user.id, body)
        await self._audit.record_call(call, "variables.changed", " ".join([*body.set, *body.unset]))
        return await self._variables.of(call.user.id)

    @route("GET", DOTFILES_PATH)
    async def show_dotfiles(self, call: Call) -> DotfilesView:
        """Your dotfiles repository, and how it fared in a machine. This does not wake it."""
        return await self._dotfiles.view(await self._machine(call))

    @route("PUT", DOTFILES_PATH)
    async def choose_dotfiles(self, call: Call, body: DotfilesChoice) -> DotfilesView:
        """Name the repository, or none. Each hosted machine applies it when it next wakes."""
        machine = await self._machine(call)
        await self._dotfiles.choose(call.user.id, body)
        view = await self._dotfiles.view(machine)
        await self._audit.record_call(call, "dotfiles.chosen", view.repository)
        return view

    @route("POST", DOTFILES_PATH + "/apply")
    async def apply_dotfiles(self, call: Call) -> DotfilesView:
        """Wake a machine, and begin to fetch and apply the repository there."""
        machine = await self._machine(call)
        await self._dotfiles.apply(machine)
        return await self._dotfiles.view(machine)
