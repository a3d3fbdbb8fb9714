"""Puts egress together."""

import contextlib
from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.active import ActiveUsers
from roost_server.accounts.audit import AuditLog
from roost_server.conversations.approvals import Approvals
from roost_server.egress.dialer import Dialer, SystemResolver
from roost_server.egress.egress import Egress
from roost_server.egress.gate import Gate
from roost_server.egress.log import EgressLog
from roost_server.egress.names import parse_host, parse_upstream
from roost_server.egress.outer_proxy import OuterProxy
from roost_server.egress.preferences import EgressPreferences
from roost_server.egress.routes import PolicyRoutes
from roost_server.egress.rules import parse_allowances
from roost_server.egress.sealed import SealedValues
from roost_server.egress.secrets import Secrets
from roost_server.egress.server_policy import ServerPolicy
from roost_server.egress.settings import EgressSettings
from roost_server.egress.shapes import Policy
from roost_server.egress.trust import Trust
from roost_server.egress.tunnel import Tunnels
from roost_server.egress.verdicts import PortLimits
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.http.settings import GatewaySettings
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class EgressPart:
    egress: Egress
    """All that the packages above the proxy need."""
    trust: Trust
    dialer: Dialer
    sealed: SealedValues
    preferences: EgressPreferences
    secrets: Secrets
    log: EgressLog
    gate: Gate
    tunnels: Tunnels


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    cipher: Cipher,
    feed: Feed,
    router: Router,
    accounts: Accounts,
    users: ActiveUsers,
    audit: AuditLog,
    approvals: Approvals,
) -> EgressPart:
    own = settings.section(EgressSettings)
    trust = Trust(own.upstream_ca)
    resolver = lifetime.enter_context(contextlib.closing(SystemResolver()))
    dialer = _dialer(settings.section(GatewaySettings), own, resolver)
    sealed = SealedValues(db, cipher)
    preferences = EgressPreferences(db)

    log = EgressLog(db, feed, own.egress_log_days)
    for work in (log.keep_pruning(), log.keep_current(), log.batches.run()):
        tasks.spawn(work)

    policy = await ServerPolicy.load(sealed, Policy(own.egress_policy, tuple(own.egress_allow), tuple(own.egress_deny)))
    limits = PortLimits(own.egress_https_only, parse_allowances(own.egress_allow))
    gate = Gate(policy, preferences, users, approvals, feed, own.egress_ask_seconds, limits)
    approvals.listeners.append(gate.approval_changed)
    tunnels = Tunnels(dialer, trust, gate, log)
    egress = Egress(dialer, trust, gate, users, tunnels, log)
    for close in (log.batches.flush, gate.close, egress.close):
        lifetime.push_async_callback(close)
    router.add(PolicyRoutes(gate, policy, log, accounts, audit))
    return EgressPart(egress, trust, dialer, sealed, preferences, Secrets(sealed), log, gate, tunnels)


def _dialer(gateway: GatewaySettings, settings: EgressSettings, resolver: SystemResolver) -> Dialer:
    own_hosts = []
    for name in (urlsplit(gateway.public_url or "").hostname or "", *gateway.allowed_hosts, *settings.own_addresses):
        with contextlib.suppress(RoostError):
            own_hosts.append(parse_host(name))
    return Dialer(
        resolver,
        upstreams=[parse_upstream(text) for text in settings.upstreams],
        named_only=settings.named_upstreams_only,
        own_hosts=own_hosts,
        proxy=OuterProxy.of_environment(),
    )
