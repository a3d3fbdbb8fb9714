"""Decides, without I/O, what the policies say about a host."""

import enum

from roost_server.egress.names import matches_any
from roost_server.egress.shapes import Policies


class Verdict(enum.Enum):
    """Each value finishes the sentence "roost refused HOST: ..."."""

    ALLOWED = "it is allowed."
    MUST_ASK = "it is waiting for your approval. Answer in the app, then try again."
    DECLINED = (
        "you declined it. To change your mind, allow it in Settings, under Network, or with `roost egress allow`."
    )
    DENIED_BY_SERVER = "the server's egress policy denies it."
    DENIED_BY_USER = "your egress policy denies it. Change it in Settings, under Network, or with `roost egress`."
    NOT_ON_SERVER_LIST = "it is not on the server's allowlist. Ask an admin to add it."
    NOT_ON_USER_LIST = "it is not on your allowlist. Add it in Settings, under Network, or with `roost egress allow`."


def judge(policies: Policies, host: str) -> Verdict:
    """A user can narrow the server's policy and answer its questions, but never widen it."""
    server, user = policies.server, policies.user
    if matches_any(server.deny, host):
        return Verdict.DENIED_BY_SERVER
    listed_by_server = matches_any(server.allow, host)
    if server.mode == "allowlist" and not listed_by_server:
        return Verdict.NOT_ON_SERVER_LIST
    if matches_any(user.deny, host):
        return Verdict.DENIED_BY_USER
    if matches_any(user.allow, host):
        return Verdict.ALLOWED
    if user.mode == "allowlist":
        return Verdict.NOT_ON_USER_LIST
    if user.mode == "ask" or (server.mode == "ask" and not listed_by_server):
        return Verdict.MUST_ASK
    return Verdict.ALLOWED
