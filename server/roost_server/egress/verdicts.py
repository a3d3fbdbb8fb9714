"""Decides, without I/O, what the policies say about a host and a port."""

import enum
import shlex

import msgspec

from roost_server.egress.names import HTTPS_PORT
from roost_server.egress.rules import allows, denials_of, spelled
from roost_server.egress.shapes import Policies

HTTP_PORT, MAIL_PORT = 80, 25


class Destination(msgspec.Struct, frozen=True):
    host: str
    port: int = HTTPS_PORT
    by_tool: bool = False
    """roost's own tools and browser go by name: a host that passes on 443 passes on each port that is not denied."""
    any_port: bool = False
    """Exempt from `PortLimits`, as are a user's mail account and a provider that an admin named."""

    def __str__(self) -> str:
        """The allowance that lets it pass."""
        return self.host if self.by_tool else spelled(self.host, self.port)


class PortLimits(msgspec.Struct, frozen=True):
    """What the operator's settings say about ports, which no admin can change."""

    https_only: bool = False
    allowances: tuple[str, ...] = ()


class Verdict(enum.Enum):
    """Each value finishes the sentence "roost refused HOST: ..."."""

    ALLOWED = "it is allowed."
    MUST_ASK = "it is waiting for your approval. Answer in the app or run `roost egress allow {it}`, then try again."
    DECLINED = (
        "you declined it. To change your mind, allow it in Settings, under Network, or with `roost egress allow {it}`."
    )
    HTTPS_ONLY = "this server lets only port 443 out. Its operator set egress_https_only."
    MAIL_PORT = "port 25 is closed unless the server's operator lists it in egress_allow. Submit mail on 587 or 465."
    DENIED_BY_SERVER = "the server's egress policy denies it."
    DENIED_BY_USER = (
        "your egress policy denies it. Change it in Settings, under Network, or with `roost egress forget {denials}`."
    )
    NOT_ON_SERVER_LIST = (
        "it is not on the server's allowlist. Ask an admin to add it, as with `roost egress allow --server {it}`."
    )
    NOT_ON_USER_LIST = (
        "it is not on your allowlist. Add it in Settings, under Network, or with `roost egress allow {it}`."
    )

    def explained(self, policies: Policies, to: Destination) -> str:
        denials = denials_of(policies.user.deny, to.host, to.port)
        return self.value.format(it=shlex.quote(str(to)), denials=shlex.join(denials))


def judge(policies: Policies, to: Destination, limits: PortLimits) -> Verdict:
    """A user can narrow the server's policy and answer its questions, but never widen it."""
    server, user, host = policies.server, policies.user, to.host
    if not to.any_port:
        if limits.https_only and to.port != HTTPS_PORT:
            return Verdict.HTTPS_ONLY
        if to.port == MAIL_PORT and not allows(limits.allowances, host, MAIL_PORT):
            return Verdict.MAIL_PORT
    ports = (to.port, HTTPS_PORT) if to.by_tool else (to.port,)
    if denials_of(server.deny, host, to.port):
        return Verdict.DENIED_BY_SERVER
    listed_by_server = allows(server.allow, host, *ports)
    if server.mode == "allowlist" and not listed_by_server:
        return Verdict.NOT_ON_SERVER_LIST
    if denials_of(user.deny, host, to.port):
        return Verdict.DENIED_BY_USER
    if allows(user.allow, host, *ports):
        return Verdict.ALLOWED
    if user.mode == "allowlist":
        return Verdict.NOT_ON_USER_LIST
    is_web = to.by_tool or to.port in (HTTP_PORT, HTTPS_PORT)
    if user.mode == "open" and (listed_by_server or (server.mode == "open" and is_web)):
        return Verdict.ALLOWED
    return Verdict.MUST_ASK
