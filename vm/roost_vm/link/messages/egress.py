"""How a machine reaches the outside: its connections, and what the host gives it to make them with."""

import msgspec

from roost_vm.link.services import Request

CAPTURE_ADDRESS = "192.0.2.1"
"""What every name resolves to in a machine."""


class Connect(Request, tag="egress.connect"):
    """To the host: the stream carries one connection to port 443. Its TLS hello names the destination."""


class Provision(Request, tag="egress.provision"):
    """To the guest, on each link and at each change: one `Provisions` follows, and an empty reply confirms it."""


class GitLogin(msgspec.Struct, frozen=True):
    host: str
    username: str
    placeholder: str


class Provisions(msgspec.Struct, frozen=True):
    """Replaces what the guest was given before. Nothing in it is of any use outside this machine."""

    certificates: str
    """Authorities to trust, in PEM."""
    token: str | None
    """Stands for the model key until the next cold boot. None if the machine may not reach the model."""
    placeholders: dict[str, str] = {}
    """Environment variables that stand for secrets."""
    git_name: str = ""
    git_email: str = ""
    git_logins: list[GitLogin] = []
