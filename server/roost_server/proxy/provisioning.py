"""Gives each machine its authorities, its token and its placeholders, and keeps them current."""

import asyncio
import contextlib
import hashlib
import logging
from collections import defaultdict

from roost_server.egress.gate import Gate
from roost_server.egress.injection import MODEL_HOST
from roost_server.egress.preferences import EgressPreferences
from roost_server.egress.rules import split
from roost_server.egress.secrets import Secrets
from roost_server.egress.trust import host_authorities
from roost_server.egress.verdicts import Destination, Verdict
from roost_server.machines.machine import Machine
from roost_server.proxy.sign_ins import SignIns
from roost_server.proxy.tokens import BootTokens
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link import Link
from roost_vm.link.messages.egress import FORGES, GitLogin, OfferAuthorities, Provision, Provisions

log = logging.getLogger(__name__)

REFRESH_SECONDS = 10
MAX_PROBLEM_BYTES = 2048
SSH_PORT = 22


class Provisioning:
    def __init__(
        self,
        certificates: str,
        tokens: BootTokens,
        secrets: Secrets,
        preferences: EgressPreferences,
        gate: Gate,
        sign_ins: SignIns,
    ) -> None:
        self.sign_ins = sign_ins
        self._certificates = certificates
        self._authorities = "".join(host_authorities()) + certificates
        self._offer = OfferAuthorities(hashlib.sha256(self._authorities.encode()).hexdigest())
        self._tokens = tokens
        self._secrets = secrets
        self._preferences = preferences
        self._gate = gate
        self._told_of_ports: set[str] = set()
        self._linked: dict[str, tuple[Machine, Link]] = {}
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare(self, machine: Machine, link: Link, cold: bool) -> None:
        if not machine.abilities.agent:
            return
        self._linked = {key: each for key, each in self._linked.items() if not each[1].is_closed}
        await self._tokens.current(machine, renew=cold)
        self._linked[machine.id] = machine, link
        with contextlib.suppress(NotFoundError):  # A machine with a network of its own captures nothing.
            await self._send(machine, link)
            await self._update_store(machine, link)

    async def forget(self, machine: Machine) -> None:
        self._linked.pop(machine.id, None)
        self._sending.pop(machine.id, None)
        await self._tokens.forget(machine)

    async def token(self, machine: Machine) -> str | None:
        """Good until the next cold boot. None for a machine that has no route to the providers."""
        return await self._tokens.current(machine) if await self._tokens.may_infer(machine.user_id) else None

    @property
    def authorities_digest(self) -> str:
        return self._offer.digest

    async def offer_authorities(self, link: Link) -> str | None:
        """Return why the guest's store could not take them, if so."""
        with link.open(self._offer) as stream:
            if not await stream.receive(bool, limit=len("false")):
                return None
            await stream.send(self._authorities)
            return await stream.receive(str, limit=MAX_PROBLEM_BYTES)

    async def _update_store(self, machine: Machine, link: Link) -> None:
        if problem := await self.offer_authorities(link):
            log.warning("Machine %s: its store of certificates was not updated: %r", machine.id, problem)
            machine.tell(
                f"The certificates in /etc/ssl/certs could not be updated ({problem.strip()}), so apt may refuse some "
                "servers. Mend that, and roost tries again when the machine next wakes."
            )

    async def refresh(self, user_id: str | None) -> None:
        """Update the user's machines, or everyone's, without waking any: the others are updated when they wake."""

        async def update(machine: Machine, link: Link) -> None:
            with contextlib.suppress(RoostError, TimeoutError):
                async with asyncio.timeout(REFRESH_SECONDS):
                    await self._send(machine, link)

        await asyncio.gather(*(update(*each) for each in self._linked.values() if user_id in (None, each[0].user_id)))

    async def _send(self, machine: Machine, link: Link) -> None:
        async with self._sending[machine.id]:
            provisions = await self._provisions(machine)
            with link.open(Provision()) as stream:
                await stream.send(provisions)
                any_port = await stream.receive(bool | None, limit=len("false"))
        if not any_port:
            await self._tell_of_ports(machine, is_old=any_port is None)

    async def _tell_of_ports(self, machine: Machine, is_old: bool) -> None:
        """Say once why an allowance for another port has no effect in this machine."""
        allowances = (await self._gate.policies(machine.user_id)).user.allow
        if machine.id not in self._told_of_ports and any(split(each)[1] for each in allowances):
            self._told_of_ports.add(machine.id)
            machine.tell(
                "This machine started before roost was upgraded, and reaches only port 443 until you restart it."
                if is_old
                else "This machine reaches only port 443, since its kernel offers it no nftables. The server's "
                "operator can load the modules nf_tables, nft_nat and nft_chain_nat. Then restart the machine."
            )

    async def _provisions(self, machine: Machine) -> Provisions:
        secrets = await self._secrets.of(machine.user_id)
        identity = (await self._preferences.of(machine.user_id)).git
        # Of those that share a variable, as ghe.com's and github.com's do, it goes to github.com's, or to the first.
        ranked = sorted(secrets, key=lambda secret: "github.com" not in secret.hosts)
        with_token = {host for secret in secrets if secret.kind != "header" for host in secret.hosts}
        return Provisions(
            certificates=self._certificates,
            token=await self.token(machine),
            token_is_anthropics_key=not await self.sign_ins.covers(machine.user_id, MODEL_HOST),
            placeholders={secret.variable: secret.placeholder for secret in reversed(ranked) if secret.variable},
            git_name=identity.name,
            git_email=identity.email,
            git_logins=[
                GitLogin(host, secret.username, secret.placeholder)
                for secret in secrets
                if secret.kind != "header"
                for host in secret.hosts
            ],
            ssh_hosts=await self._ssh_hosts(machine.user_id, with_token),
        )

    async def _ssh_hosts(self, user_id: str, with_token: set[str]) -> list[str]:
        """A host with a token must be named, so that `*:22` does not take the token from remotes that work."""
        named = (await self._gate.policies(user_id)).user.allow
        hosts = (Destination(host, SSH_PORT) for host in (*FORGES, *sorted(with_token)))
        verdicts = await self._gate.verdicts(
            user_id, (to for to in hosts if to.host not in with_token or str(to) in named)
        )
        return [to.host for to, verdict in verdicts.items() if verdict is Verdict.ALLOWED]
