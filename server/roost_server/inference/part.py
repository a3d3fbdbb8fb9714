"""Puts inference together."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.active import ActiveUsers
from roost_server.accounts.audit import AuditLog
from roost_server.conversations.settings import AgentSettings
from roost_server.egress.part import EgressPart
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.inference.catalog import Catalog
from roost_server.inference.choosing import ModelChooser
from roost_server.inference.client import ProviderClient
from roost_server.inference.fields import RequestFields
from roost_server.inference.keys import ModelKeys
from roost_server.inference.loopback import LoopbackModel
from roost_server.inference.provider_routes import ProviderRoutes
from roost_server.inference.providers import Providers
from roost_server.inference.relay import InferenceRelay
from roost_server.inference.routes import ModelKeyRoutes, UsageRoutes
from roost_server.inference.server_budget import ServerBudget
from roost_server.inference.settings import InferenceSettings
from roost_server.inference.spending import Spending
from roost_server.inference.windows import Windows
from roost_server.settings import Settings
from roost_server.store.database import Database
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class InferencePart:
    providers: Providers
    models: ModelChooser
    relay: InferenceRelay
    loopback: LoopbackModel


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    feed: Feed,
    router: Router,
    accounts: Accounts,
    users: ActiveUsers,
    audit: AuditLog,
    egress: EgressPart,
) -> InferencePart:
    own = settings.section(InferenceSettings)
    budget = ServerBudget(egress.sealed, own.budget_tokens)
    spending = Spending(db, egress.preferences, budget, feed)
    await spending.recover()
    tasks.spawn(spending.batches.run())

    client = ProviderClient(egress.dialer, egress.trust, egress.gate)
    catalog = Catalog(client)
    keys = ModelKeys(own, egress.sealed, catalog)
    providers = Providers(own, egress.sealed, accounts, keys, catalog)
    models = ModelChooser(providers, catalog, Windows(catalog, client), settings.section(AgentSettings).model)
    fields = RequestFields(own.inference_extra_fields, egress.sealed, accounts, feed, audit)
    relay = InferenceRelay(client, catalog, keys, providers, spending, egress.gate, fields)
    loopback = LoopbackModel(relay, users, egress.log)
    for close in (spending.batches.flush, client.close, loopback.close):
        lifetime.push_async_callback(close)
    router.add(ModelKeyRoutes(keys, providers, audit))
    router.add(ProviderRoutes(providers, models, feed, audit))
    router.add(fields)
    router.add(UsageRoutes(spending, budget, accounts, audit))
    return InferencePart(providers, models, relay, loopback)
