"""Where the model is, and what machines may reach."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from roost_server.egress.names import parse_host, parse_pattern, parse_upstream
from roost_server.egress.shapes import Mode
from roost_vm.errors import RoostError


class EgressSettings(msgspec.Struct, frozen=True):
    anthropic_api_key: str | None = None
    """The model key that users share; also read from `ANTHROPIC_API_KEY`. Without it, an admin sets one in the app."""
    inference_url: str = "https://api.anthropic.com"
    """Where model requests go. In machines the API keeps its usual name."""
    inference_extra_fields: list[str] = []
    """Fields of a Messages request to pass on the shared key, beyond those that roost knows to be safe."""
    own_model_keys: bool | None = None
    """Users may use model keys of their own. By default they may, unless that would avoid the shared key's limits."""
    budget_tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """Tokens a month for each user on the shared key. An admin can lower it in the app. Unlimited by default."""
    egress_policy: Mode = "open"
    """What happens to a host on neither list: `open` passes it, `ask` asks the user, `allowlist` refuses it."""
    egress_allow: list[str] = []
    """Hosts that pass, such as `example.org,*.github.com`."""
    egress_deny: list[str] = []
    """Hosts that never pass."""
    egress_ask_seconds: Annotated[float, msgspec.Meta(ge=0)] = 60
    """How long a connection waits for the user's approval. The question stays open afterwards."""
    egress_inspect_all: bool = False
    """End TLS on the host for every host, also under the `open` policy."""
    egress_tunnelled: list[str] = []
    """Hosts that stay tunnelled under `ask` and `allowlist`, for gRPC or pinned certificates."""
    egress_log_days: Annotated[float, msgspec.Meta(gt=0)] = 30
    """How long the egress log is kept."""
    upstreams: list[str] = []
    """Hosts that may be reached at any address, each as `HOST[:PORT][=TARGET[:PORT]]`."""
    upstream_ca: Path | None = None
    """A file of more certificate authorities, trusted for upstreams and in machines."""
    named_upstreams_only: bool = False
    """Resolve and reach no name but those in `upstreams`."""
    own_addresses: list[str] = []
    """This server's public addresses, if NAT keeps them off its interfaces. Machines cannot reach them."""

    def __post_init__(self) -> None:
        _check_each("egress_allow", self.egress_allow, parse_pattern)
        _check_each("egress_deny", self.egress_deny, parse_pattern)
        _check_each("egress_tunnelled", self.egress_tunnelled, parse_pattern)
        _check_each("upstreams", self.upstreams, parse_upstream)
        _check_each("own_addresses", self.own_addresses, parse_host)
        _check_each("inference_url", [self.inference_url], _parse_inference_url)
        key = (self.anthropic_api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("ANTHROPIC_API_KEY has a character that no key has. Copy it again.")


def _check_each(setting: str, texts: list[str], parse: Callable[[str], object]) -> None:
    try:
        for text in texts:
            parse(text)
    except (RoostError, ValueError) as error:
        raise ValueError(f"The setting {setting} is not valid: {error}") from None


def _parse_inference_url(text: str) -> None:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or url.port == 0 or url.query or url.fragment or url.username:
        raise RoostError("write it like https://api.anthropic.com, with no login or query.")
    if url.path.rstrip("/").endswith(("/v1", "/v1/messages")):
        raise RoostError("leave out /v1, which each request's own path begins with.")
    parse_host(url.hostname or "")
