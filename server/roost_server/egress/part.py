"""Puts egress together."""

import contextlib
import functools
from urllib.parse import urlsplit

from roost_server.core import Core
from roost_server.egress.authority import Authority
from roost_server.egress.catalog import Catalog
from roost_server.egress.defaults import Defaults
from roost_server.egress.dialer import Dialer, SystemResolver
from roost_server.egress.egress import Egress
from roost_server.egress.endpoint import LoopbackModel
from roost_server.egress.gate import Gate
from roost_server.egress.inference import InferenceRelay
from roost_server.egress.inspection import Inspector
from roost_server.egress.journal import Journal
from roost_server.egress.keys import BootTokens, ModelKeys
from roost_server.egress.ledger import Ledger
from roost_server.egress.names import parse_host, parse_patterns, parse_upstream
from roost_server.egress.outbound import Outbound
from roost_server.egress.preferences import Preferences
from roost_server.egress.provisioning import Provisioning
from roost_server.egress.proxy import Proxy
from roost_server.egress.routes import PolicyRoutes, SecretRoutes, UsageRoutes
from roost_server.egress.secrets import Secrets
from roost_server.egress.settings import EgressSettings
from roost_server.egress.shapes import Policy
from roost_server.egress.standing import Standing
from roost_server.egress.trust import Trust
from roost_server.egress.tunnel import Tunnels
from roost_server.egress.upstream import Upstream
from roost_server.egress.vault import SERVER, Vault
from roost_server.gateway.settings import GatewaySettings
from roost_server.machines import Machines
from roost_vm.errors import RoostError
from roost_vm.link.messages.egress import Connect


async def build(core: Core, machines: Machines) -> Egress:
    settings = core.settings.section(EgressSettings)
    closing = core.lifetime.push_async_callback
    trust = Trust(settings.upstream_ca)
    dialer = _dialer(core, settings)
    vault = Vault(core.db, core.cipher)
    authority = await _authority(vault)
    preferences = Preferences(core.db)
    secrets = Secrets(vault)
    tokens = BootTokens(vault)

    policy = Policy(settings.egress_policy, tuple(settings.egress_allow), tuple(settings.egress_deny))
    defaults = Defaults(vault, policy, settings.budget_tokens)
    await defaults.load()
    standing = core.lifetime.enter_context(contextlib.closing(Standing(core.accounts)))

    journal = Journal(core.db, core.feed, settings.egress_log_days)
    ledger = Ledger(core.db, preferences, defaults, core.feed)
    await ledger.recover()
    core.tasks.spawn(journal.keep_pruning())
    core.tasks.spawn(journal.keep_current())
    for batches in (journal.batches, ledger.batches):
        core.tasks.spawn(batches.run())
        closing(batches.flush)

    gate = Gate(defaults, preferences, standing, core.feed, settings.egress_ask_seconds)
    model = Upstream(functools.partial(dialer.dial, trusted=True), trust)
    others = Upstream(dialer.dial, trust)
    keys = ModelKeys(settings, vault, Catalog(settings.inference_url, model))
    inference = InferenceRelay(settings, model, keys, ledger, gate)
    loopback = LoopbackModel(inference, standing, journal)
    tunnels = Tunnels(dialer, trust, gate)
    outbound = Outbound(dialer, trust, gate, standing, tunnels, journal)
    inspector = Inspector(gate, secrets, tokens, inference, others, tunnels, journal)
    proxy = Proxy(
        authority,
        gate,
        standing,
        secrets,
        tunnels,
        inspector,
        journal,
        inspect_all=settings.egress_inspect_all,
        tunnelled=parse_patterns(settings.egress_tunnelled),
    )
    provisioning = Provisioning(authority.certificate_pem + trust.extra_pem, tokens, secrets, preferences)
    for each in (gate, model, others, outbound, loopback, proxy):
        closing(each.close)

    async def forget(user_id: str) -> None:
        for holder in (vault, preferences, loopback):
            holder.forget(user_id)

    async def apply_settings() -> None:
        """They may have changed since the questions that still wait were asked."""
        core.tasks.spawn(gate.apply(*(user.id for user in await core.accounts.users())))

    core.on_started.append(apply_settings)
    core.accounts.on_removed.append(forget)
    core.host_services.stream(Connect, proxy.serve)
    machines.preparers.append(provisioning.prepare)
    core.router.add(SecretRoutes(keys, secrets, preferences, provisioning, core.audit))
    core.router.add(PolicyRoutes(gate, defaults, journal, core.accounts, core.audit))
    core.router.add(UsageRoutes(ledger, defaults, core.accounts, core.audit))
    return Egress(outbound, loopback, keys, tokens, gate, provisioning, trust.extra_pem)


def _dialer(core: Core, settings: EgressSettings) -> Dialer:
    gateway = core.settings.section(GatewaySettings)
    own_hosts = []
    for name in (urlsplit(gateway.public_url or "").hostname or "", *gateway.allowed_hosts, *settings.own_addresses):
        with contextlib.suppress(RoostError):
            own_hosts.append(parse_host(name))
    return Dialer(
        core.lifetime.enter_context(contextlib.closing(SystemResolver())),
        upstreams=[parse_upstream(text) for text in settings.upstreams],
        named_only=settings.named_upstreams_only,
        own_hosts=own_hosts,
    )


async def _authority(vault: Vault) -> Authority:
    if stored := (await vault.of(SERVER)).get("authority"):
        return Authority(stored)
    pem = Authority.create()
    await vault.put(SERVER, "authority", pem)
    return Authority(pem)
