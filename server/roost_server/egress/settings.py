"""What machines may reach."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec

from roost_server.egress.names import parse_host, parse_pattern, parse_upstream
from roost_server.egress.rules import parse_allowance, parse_denial
from roost_server.egress.shapes import Mode
from roost_vm.errors import RoostError


class EgressSettings(msgspec.Struct, frozen=True):
    egress_policy: Mode = "open"
    """What happens to a host on neither list: `open` passes it, `ask` asks the user, `allowlist` refuses it."""
    egress_allow: list[str] = []
    """Hosts that pass, such as `example.org,*.github.com,db.example.org:5432`. No port means 443."""
    egress_deny: list[str] = []
    """Hosts that never pass, on any port or on the one that is named, such as `example.org,*:22`."""
    egress_https_only: bool = False
    """Let only port 443 leave machines, tools and the browser, whatever a policy allows. Mail accounts are exempt."""
    egress_ask_seconds: Annotated[float, msgspec.Meta(ge=0)] = 60
    """How long a connection waits for the user's approval. The question stays open afterwards."""
    egress_inspect_all: bool = False
    """End TLS on the host for port 443 of every host, also under the `open` policy."""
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
        check_each("egress_allow", self.egress_allow, parse_allowance)
        check_each("egress_deny", self.egress_deny, parse_denial)
        check_each("egress_tunnelled", self.egress_tunnelled, parse_pattern)
        check_each("upstreams", self.upstreams, parse_upstream)
        check_each("own_addresses", self.own_addresses, parse_host)


def check_each(setting: str, texts: list[str], parse: Callable[[str], object]) -> None:
    try:
        for text in texts:
            parse(text)
    except (RoostError, ValueError) as error:
        raise ValueError(f"The setting {setting} is not valid: {error}") from None
