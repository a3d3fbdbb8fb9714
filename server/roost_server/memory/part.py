"""Puts memory together."""

from dataclasses import dataclass

from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.inbox.conversations import Conversations
from roost_server.inbox.settings import AgentSettings
from roost_server.machines import Machines
from roost_server.memory.bundles import Bundles
from roost_server.memory.commands import ask
from roost_server.memory.forgetting import Forgetting
from roost_server.memory.observations import Observations
from roost_server.memory.routes import MemoryRoutes
from roost_server.memory.saving import Saving
from roost_server.memory.settings import MemorySettings
from roost_server.memory.timeline import Timeline
from roost_server.store.objects import open_objects
from roost_vm.link.messages.memory import AskHead, AskSpace, FetchBundle, Mail, PushBundle, ReportSaving


@dataclass(frozen=True)
class Memory:
    machines: Machines
    bundles: Bundles
    saving: Saving
    timeline: Timeline
    observations: Observations

    async def file_mail(self, user_id: str, mail: Mail) -> None:
        """File a mail that the agent read or sent under its thread, waking the machine if need be."""
        machine = await self.machines.of(user_id)
        with machine.hold("filing a mail"):
            link = await machine.wake("a mail is being filed")
            await ask(link, mail)
            await self.saving.settle(machine, link)


async def build(core: Core, machines: Machines, egress: Egress, conversations: Conversations) -> Memory:
    settings = core.settings.section(MemorySettings)
    store = open_objects(core.settings)
    bundles = Bundles(store, core.settings.state_dir, core.cipher.derive("memory lock")[:8].hex())
    saving = Saving(core, bundles, settings.memory_vault_mib)
    model = settings.memory_model or core.settings.section(AgentSettings).model
    timeline = Timeline(core.accounts, egress, saving, model)
    observations = Observations(core.db, store, settings.observation_days)
    forgetting = Forgetting(core.db, machines, saving, observations)

    async def start() -> None:
        core.tasks.spawn(observations.keep_copying())
        core.tasks.spawn(forgetting.keep_forgetting())

    async def remove(user_id: str) -> None:
        async with observations.writing:
            await bundles.remove(user_id)

    core.host_services.call(AskHead, saving.head)
    core.host_services.call(AskSpace, saving.space)
    core.host_services.call(ReportSaving, saving.report)
    core.host_services.stream(FetchBundle, saving.fetch)
    core.host_services.stream(PushBundle, saving.push)
    machines.preparers.append(forgetting.prepare)
    machines.on_awake.extend((saving.keep_saved, timeline.keep_coarse, forgetting.on_awake))
    machines.before_sleep.append(saving.before_sleep)
    machines.host.before_erase.append(saving.before_erase)
    conversations.on_removed.append(forgetting.deleted)
    core.on_started.append(start)
    core.lifetime.push_async_callback(timeline.models.close)
    core.accounts.on_removed.append(remove)
    core.router.add(MemoryRoutes(core, machines, saving, bundles))
    return Memory(machines, bundles, saving, timeline, observations)
