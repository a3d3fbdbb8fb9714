"""What the egress routes take and return."""

from typing import Annotated, Literal

import msgspec

from roost_server.egress.names import HTTPS_PORT

Mode = Literal["open", "ask", "allowlist"]
SecretKind = Literal["github", "git", "header"]
Outcome = Literal["tunnelled", "inspected", "refused", "failed"]

MAX_RULES = 1000
MAX_SECRET_CHARACTERS = 8192
Patterns = Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_RULES)]
SecretValue = Annotated[str, msgspec.Meta(max_length=MAX_SECRET_CHARACTERS)]


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Patterns are `example.com`, `*.example.com` (names below it) or `*`, each perhaps with a `:PORT`.

    With no port, an allowance means 443 and a denial means every port. A denial beats an allowance.
    """

    mode: Mode = "open"
    allow: Patterns = ()
    deny: Patterns = ()


class NewPolicy(Policy, frozen=True):
    version: str | None = None
    """The version that this was made from. If the policy has changed since, the answer is 409."""


class ListChange(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    add: Patterns = ()
    remove: Patterns = ()


class PolicyChange(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Whatever this does not name stays, so changes that are made at once all hold."""

    mode: Mode | None = None
    allow: ListChange = ListChange()
    deny: ListChange = ListChange()


class ServerPolicyView(msgspec.Struct, frozen=True):
    policy: Policy
    """What holds: the stricter mode and all the hosts of the settings and of an admin's changes."""
    configured: Policy
    """The part from the server's settings, which only its operator can change."""


class Policies(msgspec.Struct, frozen=True):
    """A host must pass both."""

    server: Policy
    """The server's policy, or the one that an admin put in its place for this user."""
    user: Policy


class PoliciesView(Policies, frozen=True):
    replaced: bool
    """An admin put another policy in place of the server's."""
    https_only: bool
    """The operator lets only port 443 leave machines."""
    version: str
    """Of the policy that a PUT on the same path replaces."""


class NewSecret(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    value: SecretValue
    kind: SecretKind | None = None
    """By default `github` for the secret named github, and otherwise `header`."""
    hosts: Annotated[tuple[str, ...], msgspec.Meta(max_length=16)] = ()
    """Where it may be sent. For `github`, by default github.com and its API hosts."""
    header: str = "authorization"
    """For `header`: the header that carries it. In `authorization` it is sent as a bearer token."""
    username: str = "x-access-token"
    """For git: the user name that goes with the token."""
    variable: str | None = None
    """An environment variable that holds the placeholder in the machine."""
    version: str | None = None
    """Of the secret that this replaces, or empty if it must replace none."""


class SecretInfo(msgspec.Struct, frozen=True):
    """A secret without its value, which no route returns."""

    name: str
    kind: SecretKind
    hosts: tuple[str, ...]
    header: str
    username: str
    variable: str | None
    shared: bool
    """An admin set it for every user."""
    updated_at: float
    version: str
    overridden: bool = False
    """It is shared, and not used, since the user has one of their own under its name."""


class GitIdentity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(max_length=200)] = ""
    email: Annotated[str, msgspec.Meta(max_length=200)] = ""


class VersionedGitIdentity(GitIdentity, frozen=True):
    version: str | None = None
    """Send it back with a change. If the identity has changed since, the answer is 409."""


class LogEntry(msgspec.Struct):
    """One tunnel, inspected request or refusal."""

    at: float
    host: str
    source: str
    """A machine's id, or `host` for roost's own tools."""
    outcome: Outcome
    reason: str = ""
    method: str = ""
    path: str = ""
    """Only the inference endpoints' paths are kept, since other paths can hold secrets."""
    status: int = 0
    secret: str = ""
    """The name of the secret that was put in."""
    sent_bytes: int = 0
    received_bytes: int = 0
    id: int = 0
    port: int = HTTPS_PORT


class LogEntryView(LogEntry):
    allowance: str = ""
    """For a refusal that only your own list stands behind: what to add to that list."""


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tokens: Annotated[int, msgspec.Meta(ge=0, le=10**15)] | None
    """For each month. None is unlimited."""
