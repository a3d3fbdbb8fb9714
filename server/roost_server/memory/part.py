"""Puts memory together."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from roost_server.accounts.accounts import Accounts
from roost_server.conversations import preferences
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.settings import AgentSettings
from roost_server.http.feed import Feed
from roost_server.http.notices import Notifier
from roost_server.http.router import Router
from roost_server.http.tickets import Tickets
from roost_server.inference.choosing import Choice
from roost_server.inference.part import InferencePart
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.memory.bundles import Bundles
from roost_server.memory.commands import ask, nearest
from roost_server.memory.forgetting import Forgetting
from roost_server.memory.observations import Observations
from roost_server.memory.rebundling import Rebundling
from roost_server.memory.routes import MemoryRoutes
from roost_server.memory.saving import Saving
from roost_server.memory.settings import MemorySettings
from roost_server.memory.timeline import Timeline
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.store.folder import FOLDER_NAME, FolderStore
from roost_server.store.objects import ObjectStore
from roost_server.store.settings import StoreSettings
from roost_vm.link import PeerServices
from roost_vm.link.messages.memory import AskHead, AskSpace, FetchBundle, Mail, PushBundle, ReportSaving


@dataclass(frozen=True)
class MemoryPart:
    machines: Machines
    bundles: Bundles
    rebundling: Rebundling
    saving: Saving
    timeline: Timeline
    observations: Observations
    forgetting: Forgetting

    async def remove(self, user_id: str) -> None:
        async with self.observations.writing:
            await self.bundles.remove(user_id)

    async def file_mail(self, user_id: str, mail: Mail) -> None:
        """File a mail that the agent read or sent under its thread, waking the machine if need be."""
        machine = await nearest(self.machines, user_id)
        with machine.hold("filing a mail"):
            link = await machine.wake("a mail is being filed")
            await ask(link, mail)
            await self.saving.settle(machine, link)


def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    db: Database,
    cipher: Cipher,
    feed: Feed,
    notifier: Notifier,
    tickets: Tickets,
    router: Router,
    host_services: PeerServices[Machine],
    accounts: Accounts,
    machines: Machines,
    conversations: Conversations,
    inference: InferencePart,
) -> MemoryPart:
    own = settings.section(MemorySettings)
    store = open_objects(settings)
    bundles = Bundles(store, settings.state_dir, cipher.derive("memory lock")[:8].hex())
    rebundling = Rebundling(db, feed, bundles)
    saving = Saving(db, feed, notifier, bundles, rebundling, own.memory_vault_mib)
    agent = settings.section(AgentSettings)

    async def model_of(user_id: str) -> Choice:
        """The notes of someone who chose another provider for their conversations go nowhere else."""
        preferred = await db.run(lambda session: preferences.read(session, user_id, agent).model)
        chosen = await inference.models.choose(user_id, preferred)
        if chosen.provider.built_in:
            return await inference.models.choose(user_id, own.memory_model or agent.model)
        return chosen

    timeline = Timeline(accounts, inference.loopback, saving, model_of)
    observations = Observations(db, store, own.observation_days)
    forgetting = Forgetting(db, machines, saving, rebundling, observations)

    host_services.call(AskHead, saving.head)
    host_services.call(AskSpace, saving.space)
    host_services.call(ReportSaving, saving.report)
    host_services.stream(FetchBundle, saving.fetch)
    host_services.stream(PushBundle, saving.push)
    conversations.on_removed.append(forgetting.deleted)
    lifetime.callback(bundles.close)
    lifetime.push_async_callback(timeline.models.close)
    router.add(MemoryRoutes(accounts, tickets, feed, machines, saving, bundles))
    return MemoryPart(machines, bundles, rebundling, saving, timeline, observations, forgetting)


def open_objects(settings: Settings) -> ObjectStore:
    own = settings.section(StoreSettings)
    if own.s3_bucket:
        from roost_server.store.s3 import S3Store

        return S3Store(own)
    return FolderStore(settings.state_dir / FOLDER_NAME)
