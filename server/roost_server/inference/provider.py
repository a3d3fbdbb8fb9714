"""A provider, which is an address, a key and a wire format, and what a request to it carries. No I/O."""

import re
from urllib.parse import quote, unquote, urlsplit

import msgspec
from yarl import URL

from roost_server.egress.names import parse_host
from roost_server.egress.wire.exchange import Headers
from roost_server.inference.formats import FORMATS
from roost_server.inference.shapes import Payer
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.providers import BUILT_IN, Api

KEY_HEADERS = ("x-api-key", "authorization", "x-goog-api-key")
WORKSPACE_HEADER = "anthropic-workspace-id"
MAX_DUMMY_CHARACTERS = 7
_ACCOUNT_HEADERS = (WORKSPACE_HEADER, "anthropic-user-profile-id", "anthropic-organization-id")
_PASTED_ENDPOINT = re.compile(r"/(messages|chat/completions|responses|models)$")


class ProviderKey(msgspec.Struct, frozen=True):
    value: str
    """Empty for a provider that takes none."""
    workspace: str = ""

    def __repr__(self) -> str:
        return f"ProviderKey(workspace={self.workspace!r})"

    def hidden_in(self, text: bytes) -> bytes:
        """A provider may quote the key that it refuses. A dummy such as `x` must not match inside ordinary words."""
        key = re.escape(self.value.encode())
        return (
            re.sub(key if len(self.value) > MAX_DUMMY_CHARACTERS else rb"\b%s\b" % key, b"[the key]", text)
            if key
            else text
        )


class Provider(msgspec.Struct, frozen=True):
    """As one user has it."""

    name: str
    api: Api
    url: str
    """What `/v1`, or Gemini's `/v1beta`, in a machine's request stands for."""
    key: ProviderKey
    payer: Payer
    trusted: bool = True
    """The operator or an admin named it, so its address may be private."""
    model: str = ""
    """The one to use where nobody has chosen."""

    @property
    def built_in(self) -> bool:
        return self.name == BUILT_IN

    def qualified(self, model: str) -> str:
        """The model's name among those of all providers."""
        return model if self.built_in else f"{self.name}/{model}"

    def address_of(self, target: str) -> str:
        if self.built_in:
            return self.url.removesuffix("/v1") + target
        # Whatever else that server has is not the provider's API, and may be on a private network.
        version = FORMATS[self.api].version
        if not target.startswith(f"{version}/") or re.search(r"\.\.|\\", unquote(target.partition("?")[0])):
            raise NotFoundError(
                f"roost passes only paths below {version}/ to {self.name}. End the base URL with {version}."
            )
        return self.url + target.removeprefix(version)

    def with_key(self, headers: Headers) -> Headers:
        """Put the key where the token was. On a shared key, drop what could choose an account or a method."""
        passed = FORMATS[self.api].shared_headers
        result = [
            (name, value)
            for name, value in headers
            if name not in KEY_HEADERS
            and (self.payer == "user" or (name.startswith(passed) and name not in _ACCOUNT_HEADERS))
        ]
        if key := self.key.value:
            carried = [name for name, _ in headers if name in KEY_HEADERS and name in FORMATS[self.api].key_headers]
            for name in dict.fromkeys(carried or FORMATS[self.api].key_headers[:1]):
                result.append((name, f"Bearer {key}" if name == "authorization" else key))
        if self.key.workspace and all(name != WORKSPACE_HEADER for name, _ in result):
            result.append((WORKSPACE_HEADER, self.key.workspace))
        return result


def parse_name(name: str) -> str:
    """It becomes a label of a host's name."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?", name):
        raise RoostError("A provider's name is up to 40 lower-case letters, digits and inner hyphens, such as ollama.")
    return name


def parse_url(text: str, api: Api) -> str:
    """Take an address as a provider's manual gives it: with `/v1`, without, or with a whole endpoint."""
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise RoostError("Write the address like https://openrouter.ai/api/v1 or http://localhost:11434.")
    if "@" in url.netloc or url.query or url.fragment:
        raise RoostError("The address may have no login, query or fragment. Give the key by itself.")
    path = _PASTED_ENDPOINT.sub("", url.path.rstrip("/"))
    # Anthropic's clients add the version to their base URL. OpenAI's expect it there, and it is not always the end.
    if not re.search(r"/v1$" if api == "anthropic" else r"/v\d", path):
        path += FORMATS[api].version
    return str(URL.build(scheme=url.scheme, host=parse_host(url.hostname or ""), port=url.port)) + quote(path, "/%:@")
