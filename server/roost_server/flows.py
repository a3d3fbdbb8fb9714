"""What happens, in order, at each moment that concerns several packages.

The server starts and stops. A machine wakes, sleeps, loses its disk, is forked or is removed. A user is suspended or
removed, and a device is revoked. Lower packages call these through `MachineFlows` and `AccountFlows`.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.grants import Grant
from roost_server.agent.fork_work import record_start
from roost_server.agent.part import AgentPart
from roost_server.agent.webhook import webhook_made_by
from roost_server.browser.part import BrowserPart
from roost_server.conversations.forking import drop_drafts
from roost_server.conversations.part import ConversationsPart
from roost_server.deploy.https import Https
from roost_server.egress.part import EgressPart
from roost_server.environment.part import EnvironmentPart
from roost_server.http.feed import Feed
from roost_server.http.notices import Notice, Notifier
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.http.tickets import Tickets
from roost_server.inference.part import InferencePart
from roost_server.machines.drivers.template_keeper import TemplateKeeper
from roost_server.machines.drivers.vms import profiles
from roost_server.machines.events import MachineChanged, MachineRemoved
from roost_server.machines.identity import make_distinct
from roost_server.machines.lifecycle.steps import attempt
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.spare_keeper import SpareKeeper
from roost_server.machines.states import State
from roost_server.memory.commands import run_memory
from roost_server.memory.part import MemoryPart
from roost_server.metrics.routes import Metrics
from roost_server.previews.part import PreviewsPart
from roost_server.previews.shares import preview_shares_made_by
from roost_server.proxy.provisioning import Provisioning
from roost_server.services.services import MachineServices
from roost_server.settings import Settings
from roost_server.ssh.keys import keys_made_by
from roost_server.ssh.part import FrontDoor
from roost_server.store.database import SQLITE_FILE, Database
from roost_server.terminals.news import TerminalNews, TerminalsChanged
from roost_server.terminals.part import TerminalsPart
from roost_server.terminals.shares import shares_made_by
from roost_server.tools.part import ToolsPart
from roost_vm.drivers.sandbox.bytecode import compile_libraries
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.tasks import Tasks

GRANT_FINDERS = (keys_made_by, shares_made_by, preview_shares_made_by, webhook_made_by)


@dataclass(frozen=True)
class Flows:
    """`assembly.py` builds the parts and hands them over. No part is given this whole."""

    settings: Settings
    tasks: Tasks
    db: Database
    site: Site
    router: Router
    feed: Feed
    notifier: Notifier
    tickets: Tickets
    accounts: Accounts
    https: Https
    machines: Machines
    templates: TemplateKeeper
    spares: SpareKeeper
    chat: ConversationsPart
    egress: EgressPart
    inference: InferencePart
    provisioning: Provisioning
    terminals: TerminalsPart
    previews: PreviewsPart
    environment: EnvironmentPart
    services: MachineServices
    ssh: FrontDoor
    agent: AgentPart
    memory: MemoryPart
    tools: ToolsPart
    browser: BrowserPart
    metrics: Metrics

    async def start_server(self) -> None:
        """The gateway's port is bound, and it answers once this returns."""
        await self.https.start()  # A wrong name or file should show before minutes of building an image.
        reserve, database = self.machines.host.reserve, self.settings.state_dir / SQLITE_FILE
        await asyncio.to_thread(reserve.fill, database)
        await self.machines.start()
        if self.previews.port_origins:
            await self.previews.port_origins.start(self.previews.guard.serve)
        await self.ssh.open()
        await drop_drafts(self.chat.log)
        await self.agent.dispatcher.resume_all()

        # The settings may have changed since the hosts that still wait for approval were asked about.
        self.tasks.spawn(self.egress.gate.apply(*(user.id for user in await self.accounts.users())))
        self.tasks.spawn(reserve.keep_filled(database))
        self.tasks.spawn(self.machines.turn_off_long_sleepers())
        self.tasks.spawn(self.templates.run())
        self.tasks.spawn(self.spares.run())
        if self.machines.drivers.default == "sandbox":
            self.tasks.spawn(compile_libraries())
        self.agent.tasks.spawn(self.agent.schedules.run())
        self.tasks.spawn(self.memory.observations.keep_copying())
        self.tasks.spawn(self.memory.rebundling.keep_rebundling())
        self.tasks.spawn(self.memory.forgetting.keep_forgetting())
        self.tools.local_mcp.start(self.tasks)

    async def stop_server(self) -> None:
        """The gateway has closed. Afterwards the parts release what they hold, in the reverse order of building."""
        await _despite_failures(
            self.chat.approvals.keep_pending,  # Or stopping what waits for an approval would withdraw it.
            self.browser.leases.close,
            self.tools.bridge.stop,
            # The agent stops before the machines do, so that open turns stay open and do not fail.
            self.chat.log.listeners.clear,
            self.agent.tasks.close,
            self.agent.placements.close,
            self.ssh.close,
            self.machines.switchboard.close,
            self.machines.close,
            self.tasks.close,
        )

    async def spare_disk_boots(self, link: Link) -> None:
        """The part of a first boot that is the same for every user. This guest has none, and no token."""
        if problem := await self.provisioning.offer_authorities(link):
            raise RoostError(f"Its store of certificates was not updated: {problem}")
        await run_memory(link, "settle")

    async def machine_has_booted(self, machine: Machine, link: Link) -> bool:
        """Before it counts as waking. Return whether it must boot once more."""
        return bool(await attempt(machine.id, make_distinct(machine, link, profiles(self.settings))))

    async def machine_wakes(self, machine: Machine, link: Link, cold: bool) -> None:
        """Before anything else may use the link. `cold` means that it booted, so its programs are new."""
        await attempt(machine.id, self.provisioning.prepare(machine, link, cold))
        await attempt(machine.id, self.environment.variables.prepare(machine, link, cold))
        await attempt(machine.id, self.ssh.listen_again(machine, link))
        await attempt(machine.id, self.memory.saving.catch_up(machine, link, cold))
        await attempt(machine.id, self.memory.forgetting.leave_notes(machine, link))
        await attempt(machine.id, self.environment.dotfiles.prepare(machine, link, cold))
        await record_start(machine, link)  # It has its own time limit.
        await attempt(machine.id, self.services.prepare(machine, link, cold))

    def machine_is_awake(self, machine: Machine, link: Link, cold: bool) -> None:
        """These run side by side, some for as long as the link lasts."""
        self.metrics.woke(machine, cold)
        news = TerminalNews(machine, self.feed, self.notifier, self.terminals.shares)
        machine.run_beside(link, self.terminals.saved.forget(machine))
        machine.run_beside(link, news.follow(link))
        machine.run_beside(link, self.previews.ports.follow(machine, link, cold))
        machine.run_beside(link, self.services.follow(machine, link))
        machine.run_beside(link, self.agent.dispatcher.retry_stranded(machine))
        machine.run_beside(link, self.agent.recorder.catch_up(machine))
        machine.run_beside(link, self.memory.saving.keep_saved(machine, link))
        machine.run_beside(link, self.memory.timeline.keep_coarse(machine, link))
        machine.run_beside(link, self.memory.forgetting.leave_notes(machine, link))  # Those deleted while it woke.
        if cold:
            self.templates.look_again()
            machine.run_beside(link, self.agent.logins.after_boot(machine, link))
            machine.run_beside(link, self.agent.dispatcher.after_boot(machine))
            machine.run_beside(link, self.agent.readiness.after_boot(machine, link))

    async def machine_sleeps(self, machine: Machine, link: Link) -> None:
        """Before it sleeps or is turned off, while the link still works."""
        await attempt(machine.id, self.terminals.saved.save(machine, link))
        await attempt(machine.id, self.memory.saving.before_sleep(machine, link))

    async def machine_is_ordered_off(self, machine: Machine) -> None:
        """Before it is turned off on purpose, and not for a restart."""
        await attempt(machine.id, self.agent.dispatcher.halt_turned_off(machine, waiting_too=False))

    async def machine_loses_its_disk(self, machine: Machine, discard_memory: bool) -> None:
        """Before a reset, a rollback or a move, which an `UnsavedError` from here prevents."""
        if not discard_memory:
            await self.memory.saving.before_erase(machine)
        # What a waiting turn asks to do was meant for the files as they are now.
        await self.agent.dispatcher.halt_turned_off(machine, waiting_too=True)

    async def machine_is_reset(self, machine: Machine) -> None:
        """Its disk is about to be erased, and whatever listens on a port next is not what was shared."""
        await self.previews.shares.revoke_for_machine(machine.user_id, machine.id)
        await self.services.stop_all(machine)

    async def machine_is_forked(self, source: Machine, fork_id: str) -> None:
        """Before the fork can be used. It gets none of its source's tokens, share links or checkpoints."""
        await self.services.copy(source, fork_id)
        await self.environment.dotfiles.copy(source, fork_id)

    async def machine_is_merged(self, machine: Machine, discard_memory: bool) -> None:
        """Before a fork's work is merged and the fork removed, which an `UnsavedError` from here prevents."""
        if not discard_memory:
            await self.memory.saving.before_erase(machine)

    async def machine_is_given_up(self, machine: Machine, discard_memory: bool, discard_work: bool) -> None:
        """Before its user removes it, which an `UnmergedError` or an `UnsavedError` from here prevents."""
        if not discard_work:
            await self.agent.forks.require_no_work(machine)
        await self.machine_loses_its_disk(machine, discard_memory)

    def machine_changed(self, machine: Machine) -> None:
        """Its state, reason or notice is new."""
        self.feed.publish(machine.user_id, MachineChanged(machine.view()))
        self.feed.changed(machine.user_id, "/api/v1/machine")
        self.feed.changed_for_admins()
        if machine.state in (State.OFF, State.FAILED):
            self.feed.publish(machine.user_id, TerminalsChanged(machine.id, []))
            self.feed.changed(machine.user_id, "/api/v1/terminals")
            self.feed.changed(machine.user_id, "/api/v1/ports")
            self.tasks.spawn(self.terminals.saved.forget(machine))

    def machine_alerts(self, machine: Machine, text: str) -> None:
        """Its user should hear of this even with the app closed."""
        title = "Your machine" if machine.record.row.primary else f"Your machine {machine.record.row.name}"
        notice = Notice(title, text, f"/terminal?machine={machine.id}", tag=f"machine:{machine.id}")
        self.notifier.notify(machine.user_id, notice)

    def machine_was_removed(self, machine: Machine) -> None:
        self.feed.publish(machine.user_id, MachineRemoved(machine.id))
        for path in ("/api/v1/preview-shares", "/api/v1/terminal-shares", "/api/v1/machine"):
            self.feed.changed(machine.user_id, path)
        self.feed.changed_for_admins()
        self.tasks.spawn(self.provisioning.forget(machine))
        self.tasks.spawn(self.memory.saving.forget(machine))

    async def suspend_user(self, user_id: str) -> None:
        """Nothing of theirs is deleted, and roost runs nothing for them until an admin restores them."""
        # From here on their tokens, keys, links and webhook are refused, and so are wakes, egress and the model. Their
        # sockets, SSH connections and tunnels end, their invitations are void, and no schedule or push is sent.
        await self.accounts.update_user(user_id, suspended=True)
        await _despite_failures(
            lambda: self.agent.dispatcher.halt_suspended(user_id),  # Ends turns, their approvals and their commands.
            lambda: self.tickets.void(user_id),  # Download and preview links that were not used yet.
            lambda: self.previews.shares.revoke_all(user_id),
            lambda: self.machines.suspend_user(user_id),  # Hosted ones sleep; those that dial in are cut off.
            lambda: self.tools.calls.stop(user_id),
            lambda: self.tools.mcp_sessions.drop(user_id),
            lambda: self.browser.leases.release_all(user_id),
        )

    async def remove_user(self, user_id: str) -> None:
        """If a step fails, the user stays suspended and this can be tried again."""
        await self.suspend_user(user_id)
        await self.memory.remove(user_id)
        self.egress.sealed.forget(user_id)
        self.egress.preferences.forget(user_id)
        self.inference.loopback.forget(user_id)
        if self.previews.port_origins:
            await self.previews.port_origins.retire(user_id)
        await self.machines.remove_user(user_id)
        await self.accounts.delete_user(user_id)  # With every row of theirs in every table.
        self.feed.changed_for_admins()

    async def grants_of_device(self, user_id: str, device_id: str) -> list[Grant]:
        return await self.accounts.grants(user_id, device_id, GRANT_FINDERS)

    async def revoke_device(self, user_id: str, device_id: str, *, keep_grants: bool) -> list[Grant]:
        """Its token, sockets, previews and pushes end. So do its grants unless they are kept: return those."""
        ended = await self.accounts.revoke(user_id, device_id, () if keep_grants else GRANT_FINDERS)
        for path in ("/api/v1/ssh", "/api/v1/terminal-shares", "/api/v1/preview-shares", "/api/v1/webhook"):
            self.feed.changed(user_id, path)
        return ended


async def _despite_failures(*steps: Callable[[], Awaitable[object] | None]) -> None:
    """Take the steps in order. One that fails skips no other, and its error is raised at the end."""

    async def take(step: Callable[[], Awaitable[object] | None]) -> None:
        if waiting := step():
            await waiting

    async with contextlib.AsyncExitStack() as stack:
        for step in reversed(steps):
            stack.push_async_callback(take, step)
