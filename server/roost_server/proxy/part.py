"""Puts the proxy together."""

from contextlib import AsyncExitStack

from roost_server.accounts.active import ActiveUsers
from roost_server.accounts.audit import AuditLog
from roost_server.conversations import preferences
from roost_server.conversations.settings import AgentSettings
from roost_server.egress.names import parse_patterns
from roost_server.egress.part import EgressPart
from roost_server.egress.sealed import SERVER, SealedValues
from roost_server.egress.settings import EgressSettings
from roost_server.egress.upstream import Upstream
from roost_server.http.router import Router
from roost_server.inference.relay import InferenceRelay
from roost_server.inference.settings import InferenceSettings
from roost_server.machines.machine import Machine
from roost_server.proxy.authority import CertificateAuthority
from roost_server.proxy.inspection import Inspector
from roost_server.proxy.provisioning import Provisioning
from roost_server.proxy.proxy import Proxy
from roost_server.proxy.routes import SecretRoutes
from roost_server.proxy.sign_ins import SignIns
from roost_server.proxy.tokens import BootTokens
from roost_server.settings import Settings
from roost_server.store.database import Database
from roost_vm.link import PeerServices
from roost_vm.link.messages.egress import Connect


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    db: Database,
    router: Router,
    host_services: PeerServices[Machine],
    users: ActiveUsers,
    audit: AuditLog,
    egress: EgressPart,
    relay: InferenceRelay,
) -> Provisioning:
    own = settings.section(EgressSettings)

    async def may_infer(user_id: str) -> bool:
        agent = await db.run(lambda session: preferences.read(session, user_id, settings.section(AgentSettings)))
        return agent.placement == "guest"

    authority = await _authority(egress.sealed)
    tokens = BootTokens(egress.sealed, may_infer)
    upstream = Upstream(egress.dialer.dial, egress.trust)
    inspector = Inspector(egress.gate, egress.secrets, tokens, relay, upstream, egress.tunnels, egress.log)
    tunnelled = parse_patterns(own.egress_tunnelled)
    sign_ins = SignIns(
        egress.preferences,
        egress.gate,
        allowed=settings.section(InferenceSettings).own_model_keys is not False,
        inspect_all=own.egress_inspect_all,
        tunnelled=tunnelled,
    )
    proxy = Proxy(
        authority,
        egress.gate,
        users,
        egress.secrets,
        egress.tunnels,
        inspector,
        egress.log,
        sign_ins,
        inspect_all=own.egress_inspect_all,
        tunnelled=tunnelled,
    )
    for close in (upstream.close, proxy.close):
        lifetime.push_async_callback(close)
    host_services.stream(Connect, proxy.serve)

    certificates = authority.certificate_pem + egress.trust.extra_pem
    provisioning = Provisioning(certificates, tokens, egress.secrets, egress.preferences, egress.gate, sign_ins)
    egress.gate.listeners.append(provisioning.refresh)
    router.add(SecretRoutes(egress.secrets, egress.preferences, provisioning, audit))
    return provisioning


async def _authority(sealed: SealedValues) -> CertificateAuthority:
    if stored := (await sealed.of(SERVER)).get("authority"):
        return CertificateAuthority(stored)
    pem = CertificateAuthority.create()
    await sealed.put(SERVER, "authority", pem)
    return CertificateAuthority(pem)
