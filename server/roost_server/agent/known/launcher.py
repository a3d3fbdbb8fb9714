"""Readies a known agent for a turn: installed, and on its own login or else on one of the user's providers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from roost_harness.contract import CutOffError
from roost_server.agent.harnesses import require_agent
from roost_server.agent.known import scripts
from roost_server.agent.known.installer import Installer, look
from roost_server.agent.placements import wake_for_turn
from roost_server.conversations.known_agents import KnownAgent
from roost_server.inference.provider import Provider
from roost_server.inference.providers import Providers
from roost_server.machines.machine import Machine
from roost_server.proxy.provisioning import Provisioning
from roost_vm.errors import RoostError
from roost_vm.link import LinkLostError
from roost_vm.link.messages.agent import AgentProgram
from roost_vm.link.messages.providers import provider_host

OWN_PREFIX = "roost"
"""What an agent's own list calls the provider that it was given."""


class NoAccountError(RoostError):
    code = "sign_in_needed"


@dataclass(frozen=True)
class Launch:
    program: AgentProgram
    model: str = ""
    """What is left to choose from the agent's own list."""
    pinned: str = ""
    """`PROVIDER/MODEL` for the conversation to keep, so that it never moves to another provider unasked."""


class Launcher:
    def __init__(self, installer: Installer, providers: Providers, provisioning: Provisioning, model: str) -> None:
        """`model` is the one to use at the built-in provider."""
        self._installer = installer
        self._providers = providers
        self._provisioning = provisioning
        self._model = model

    async def fitting(self, user_id: str, agent: KnownAgent) -> Provider | None:
        return next((each for each in await self._providers.all(user_id) if each.api in agent.providers), None)

    async def prepare(
        self, machine: Machine, agent: KnownAgent, model: str, tell: Callable[[str], Awaitable[object]]
    ) -> Launch:
        """The machine's disk decides, since a fork or a checkpoint changes it without a word to the server."""
        require_agent(machine)
        try:
            found = await look(await wake_for_turn(machine))
        except LinkLostError as error:
            raise CutOffError(str(error)) from None
        if agent.name in found.signed_in:
            launch = await self._on_login(machine, agent, model)
        else:
            launch = await self._on_provider(machine, agent, model)
        if agent.name not in found.installed:
            await tell(f"Installing {agent.title}, since this machine lacks the version that roost runs.")
            await self._installer.finish(machine, agent)
        return launch

    async def _on_login(self, machine: Machine, agent: KnownAgent, model: str) -> Launch:
        await self._provisioning.sign_ins.notice(machine.user_id, agent)
        prefix = model.partition("/")[0]
        of_a_provider = any(each.name == prefix for each in await self._providers.all(machine.user_id))
        return Launch(_program(agent, scripts.environment(agent)), "" if of_a_provider else model)

    async def _on_provider(self, machine: Machine, agent: KnownAgent, model: str) -> Launch:
        sign_in = f"Sign it in under Settings, Agents, or with `roost agent sign-in {agent.name}`"
        if not (token := await self._provisioning.token(machine)):
            raise NoAccountError(
                f"{agent.title} is not signed in, and your machine has no route to a provider while your agent is set "
                f"to run on the host. {sign_in}, or let the agent run in the machine."
            )
        prefix, _, rest = model.partition("/")
        named = bool(rest) and prefix != OWN_PREFIX
        user_id, formats = machine.user_id, " or ".join(agent.providers)
        provider = await (self._providers.require(user_id, prefix) if named else self.fitting(user_id, agent))
        if not provider:
            raise NoAccountError(
                f"{agent.title} is not signed in, and you have no provider of the format {formats}. {sign_in}, or add "
                "such a provider."
            )
        if provider.api not in agent.providers:
            raise RoostError(f"{agent.title} speaks {formats}, and {prefix} {provider.api}. Choose another model.")
        chosen = rest or model or (self._model if provider.built_in else provider.model)
        if not chosen:
            raise RoostError(f"No model of {provider.name} is chosen. Name one as {provider.name}/MODEL.")
        variables = scripts.environment(
            agent,
            agent.providers[provider.api],
            url=f"https://{provider_host(provider.name)}",
            token=token,
            model=chosen,
            other_model="" if provider.built_in else chosen,
        )
        return Launch(_program(agent, variables), pinned=f"{provider.name}/{chosen}")


def _program(agent: KnownAgent, variables: dict[str, str | None]) -> AgentProgram:
    command = scripts.starting(agent)
    return AgentProgram(agent.title, command, variables, agent.asking_mode, agent.title_is_command)
