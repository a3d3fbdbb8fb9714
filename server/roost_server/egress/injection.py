"""What a secret may be, and how it takes its placeholder's place in a request, without I/O."""

import base64
import binascii
import re
from collections.abc import Sequence

import msgspec

from roost_server.egress.names import matches_any, parse_patterns
from roost_server.egress.shapes import NewSecret, SecretKind
from roost_server.egress.wire.exchange import Headers
from roost_vm.errors import RoostError
from roost_vm.link.messages.providers import TOKEN_VARIABLE, provider_at

MODEL_HOST = "api.anthropic.com"
GITHUB_HOSTS = (
    *("github.com", "api.github.com", "uploads.github.com"),
    *("gist.github.com", "codeload.github.com", "raw.githubusercontent.com"),
)
PLACEHOLDER_PREFIX = "roost-placeholder-"
_FRAMING_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "upgrade", "te", "expect")
_TAKEN_VARIABLES = ("PATH", "HOME", "SHELL", "ANTHROPIC_API_KEY", TOKEN_VARIABLE, "SSL_CERT_FILE", "GIT_CONFIG_SYSTEM")


class Secret(msgspec.Struct, frozen=True):
    name: str
    kind: SecretKind
    hosts: tuple[str, ...]
    header: str
    username: str
    variable: str | None
    value: str
    shared: bool = False
    updated_at: float = 0

    def __repr__(self) -> str:
        return f"Secret({self.name!r})"

    @property
    def placeholder(self) -> str:
        return PLACEHOLDER_PREFIX + self.name


def is_model_host(host: str) -> bool:
    return host == MODEL_HOST or provider_at(host) is not None


def parse_value(text: str) -> str:
    """Drop what a paste or a saved file puts around a token."""
    value = text.removeprefix("\ufeff").strip()
    if not value:
        raise RoostError("The secret is empty.")
    if not (value.isascii() and value.isprintable()):
        raise RoostError("A secret is one line of plain ASCII, and this has a line break or another character in it.")
    return value


def parse_secret(name: str, new: NewSecret) -> Secret:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise RoostError("A secret's name is up to 64 lower-case letters, digits, hyphens and underscores.")
    kind = new.kind or ("github" if name == "github" else "header")
    hosts = parse_patterns(new.hosts) or (GITHUB_HOSTS if kind == "github" else ())
    if not hosts or any(host.startswith("*") and host.count(".") < 2 for host in hosts):
        raise RoostError("Name the hosts that may get this secret, such as api.example.com or *.example.com.")
    if MODEL_HOST in hosts:
        raise RoostError(f"{MODEL_HOST} takes a model key. Set it in the app or with `roost secret set model`.")
    header = new.header.lower() if kind == "header" else "authorization"
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", header) or header in _FRAMING_HEADERS:
        raise RoostError(f"The header {new.header[:64]!a} cannot carry a secret.")
    if not re.fullmatch(r"[\w.@+$-]{1,100}", new.username, re.ASCII):
        raise RoostError("The user name may have only letters, digits and the marks . _ @ + $ -.")
    variable = new.variable
    if not variable and kind == "github":
        run_by_github = any(f".{host}".endswith((".github.com", ".ghe.com")) for host in hosts)
        variable = "GH_TOKEN" if run_by_github else "GH_ENTERPRISE_TOKEN"
    if variable and (not re.fullmatch(r"[A-Za-z_]\w{0,99}", variable, re.ASCII) or variable in _TAKEN_VARIABLES):
        raise RoostError(f"The variable {variable[:64]!a} cannot hold a placeholder. Use a name like EXAMPLE_TOKEN.")
    return Secret(name, kind, hosts, header, new.username, variable or None, parse_value(new.value))


def secrets_for(secrets: Sequence[Secret], host: str) -> list[Secret]:
    return [secret for secret in secrets if matches_any(secret.hosts, host)]


def inject(headers: Headers, secrets: Sequence[Secret]) -> tuple[Headers, list[str]]:
    """Return the headers to send, and the names of the secrets in them. `secrets` are those for the request's host.

    A secret goes only into its own header, since servers echo many others.
    """
    result, used = list(headers), []
    for secret in secrets:
        for index, (name, value) in enumerate(headers):
            if name == secret.header and (swapped := _swap(value, secret)):
                result[index] = name, swapped
                used.append(secret.name)
                break
    # git asks without a login first, and must be able to go on with one of the user's own.
    for secret in secrets:
        if secret.kind == "header" and not any(name in (secret.header, "authorization") for name, _ in result):
            bare = secret.header != "authorization" or " " in secret.value
            result.append((secret.header, secret.value if bare else f"Bearer {secret.value}"))
            used.append(secret.name)
    return result, used


def _swap(value: str, secret: Secret) -> str | None:
    scheme, _, credential = value.rpartition(" ")
    if credential == secret.placeholder:
        return f"{scheme} {secret.value}" if scheme and " " not in secret.value else secret.value
    if scheme.lower() != "basic":
        return None
    try:
        user, _, password = base64.b64decode(credential.encode(errors="replace")).decode("latin-1").partition(":")
    except binascii.Error:
        return None
    if secret.placeholder not in (user, password):
        return None
    login = ":".join(secret.value if part == secret.placeholder else part for part in (user, password))
    return "Basic " + base64.b64encode(login.encode("latin-1")).decode()
