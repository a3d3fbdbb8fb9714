"""The routes that install a known agent, remove it, and sign it in and out."""

import contextlib

from roost_server.accounts.audit import AuditLog
from roost_server.agent.harnesses import require_agent
from roost_server.agent.known import scripts
from roost_server.agent.known.installer import Found, Installer, look, run_script
from roost_server.agent.known.launcher import Launcher
from roost_server.agent.known.shapes import PATH, KnownAgentView, SignInTerminal
from roost_server.conversations import roster
from roost_server.conversations.known_agents import KNOWN, KnownAgent
from roost_server.conversations.log import Change, ConversationLog
from roost_server.http.routing import Call, route
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.proxy.sign_ins import SignIns
from roost_vm.errors import ConflictError, NotFoundError, RoostError
from roost_vm.link.messages.terminals import CloseTerminal, CreateTerminal, TerminalInfo, TypeText


class KnownAgentRoutes:
    def __init__(
        self,
        machines: Machines,
        installer: Installer,
        launcher: Launcher,
        sign_ins: SignIns,
        log: ConversationLog,
        audit: AuditLog,
    ) -> None:
        self._machines = machines
        self._installer = installer
        self._launcher = launcher
        self._sign_ins = sign_ins
        self._log = log
        self._audit = audit

    @route("GET", PATH)
    async def list_known_agents(self, call: Call) -> list[KnownAgentView]:
        """The agents that roost can install, and how each stands in a machine. This does not wake it."""
        machine = await self._machine(call)
        found = await _look_if_awake(machine)
        return [await self._view(machine, each, found) for each in KNOWN.values()]

    @route("POST", PATH + "/{name}/install")
    async def install_agent(self, call: Call, name: str) -> KnownAgentView:
        """Begin to install one from npm. Its `state` in the list says when that has ended."""
        agent, machine = _known(name), await self._machine(call)
        await self._log.run(lambda change: roster.require_free(change.session, call.user.id, name))
        self._installer.begin(machine, agent)
        await self._audit.record_call(call, "agent.installed", name)
        return await self._view(machine, agent, None)

    @route("DELETE", PATH + "/{name}")
    async def uninstall_agent(self, call: Call, name: str) -> None:
        """Remove one, and its program from a machine. Its conversations, settings and login stay."""
        agent, machine = _known(name), await self._machine(call)
        require_agent(machine)
        if (installation := self._installer.last(machine, agent)) and not installation.ended.is_set():
            raise ConflictError(f"{agent.title} is being installed. Wait for that to end.")

        def remove(change: Change) -> None:
            roster.require_free(change.session, call.user.id, name)
            roster.remove(change.session, call.user.id, name)
            change.stale |= {(call.user.id, "/api/v1/agent"), (call.user.id, "/api/v1/agents")}

        with machine.hold("removing an agent"):
            link = await machine.wake("removing an agent")
            await self._log.run(remove)
            await run_script(link, scripts.removing(agent))
        await self._audit.record_call(call, "agent.removed", name)

    @route("POST", PATH + "/{name}/sign-in")
    async def sign_agent_in(self, call: Call, name: str) -> SignInTerminal:
        """Start the agent's own sign-in in a new terminal. From now on, its vendor's hosts are tunnelled unread."""
        agent, machine = _known(name), await self._machine(call)
        require_agent(machine)
        await self._sign_ins.require_unread(call.user.id, agent.login.hosts)
        terminal, script = f"sign-in-{name}", f"~/{scripts.FOLDER}/{name}/sign-in"
        with machine.hold("signing in"):
            link = await machine.wake("signing in")
            if name not in (await look(link)).installed:
                raise ConflictError(f"{agent.title} is not in this machine. Run `roost agent install {name}` first.")
            await run_script(link, f"cat > {script}", scripts.signing_in(agent))
            with contextlib.suppress(NotFoundError):
                await link.call(CloseTerminal(terminal), TerminalInfo)
            await link.call(CreateTerminal(terminal), TerminalInfo)
            await self._sign_ins.begin(call.user.id, agent)
            await link.call(TypeText(terminal, f"clear; exec sh {script}", enter=True), TerminalInfo)
        await self._audit.record_call(call, "agent.sign_in", name)
        return SignInTerminal(terminal)

    @route("DELETE", PATH + "/{name}/sign-in")
    async def sign_agent_out(self, call: Call, name: str) -> None:
        """End its login in a machine, so that it uses your providers again."""
        agent, machine = _known(name), await self._machine(call)
        require_agent(machine)
        with machine.hold("signing out"):
            link = await machine.wake("signing out")
            with contextlib.suppress(NotFoundError):
                await link.call(CloseTerminal(f"sign-in-{name}"), TerminalInfo)
            await run_script(link, scripts.signing_out(agent))
        # Another machine may have a login too, and one that is not awake cannot say that it has none.
        others = (each for each in await self._machines.all_of(call.user.id) if each.id != machine.id)
        elsewhere = [await _look_if_awake(each) for each in others if each.abilities.agent]
        if all(found and name not in found.signed_in for found in elsewhere):
            await self._sign_ins.end(call.user.id, agent)
        await self._audit.record_call(call, "agent.sign_out", name)

    async def _machine(self, call: Call) -> Machine:
        return await self._machines.of(call.user.id, call.query("machine"))

    async def _view(self, machine: Machine, agent: KnownAgent, found: Found | None) -> KnownAgentView:
        user_id, installation = machine.user_id, self._installer.last(machine, agent)
        has_it = await self._log.run(lambda change: roster.known(change.session, user_id, agent.name))
        is_here = has_it and (not found or agent.name in found.installed)
        provider = await self._launcher.fitting(user_id, agent)
        return KnownAgentView(
            name=agent.name,
            title=agent.title,
            state=("failed" if installation.error else "installing")
            if installation
            else ("installed" if is_here else "available"),
            detail=(installation.error or installation.progress) if installation else "",
            apis=list(agent.providers),
            provider=provider.name if provider else "",
            account=agent.login.account,
            tunnelled=agent.name in await self._sign_ins.of(user_id),
            signed_in=agent.name in found.signed_in if found else None,
        )


async def _look_if_awake(machine: Machine) -> Found | None:
    if machine.link and machine.abilities.agent:
        with contextlib.suppress(RoostError):
            return await look(machine.link)
    return None


def _known(name: str) -> KnownAgent:
    if name not in KNOWN:
        raise NotFoundError(
            f"roost cannot install {name[:64]!r}, only {', '.join(KNOWN)}. Install any other agent yourself, and add "
            "it with `roost agent add`."
        )
    return KNOWN[name]
