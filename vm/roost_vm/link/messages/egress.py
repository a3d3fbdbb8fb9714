"""How a machine reaches the outside: its connections, and what the host gives it to make them with."""

import msgspec

from roost_vm.link.services import Request
from roost_vm.redirection import HTTPS_PORT

FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
"""Their SSH remotes are rewritten to HTTPS with or without a token, unless port 22 is allowed there."""
BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"),
)
"""In a machine, each names a file with every authority that the host offered."""

TOKEN_ENDING = "-stands-for-model-key"
"""Claude Code knows a key by its last 20 characters, and would else ask about each boot's token anew."""


class Connect(Request, tag="egress.connect"):
    """To the host: the stream carries one connection. On port 443, its TLS hello names the destination."""

    host: str = ""
    """The name whose address the program connected to, if it has one."""
    port: int = HTTPS_PORT


class OfferAuthorities(Request, tag="egress.authorities"):
    """To the guest, on each link: what its programs are to trust. That is too large to send at every wake.

    The guest replies whether it wants them. If so they follow as a string of PEM, and it replies with another: why
    its system's store could not take them, or nothing.
    """

    digest: str


class Provision(Request, tag="egress.provision"):
    """To the guest, on each link and at each change: one `Provisions` follows.

    The reply confirms it, and is true if the guest catches every port and not only 443.
    """


class GitLogin(msgspec.Struct, frozen=True):
    host: str
    username: str
    placeholder: str


class Provisions(msgspec.Struct, frozen=True):
    """Replaces what the guest was given before. Nothing in it is of any use outside this machine."""

    certificates: str
    """The authorities of roost and of its operator, in PEM."""
    token: str | None
    """Stands for the model key until the next cold boot. None if the machine may not reach the model."""
    placeholders: dict[str, str] = {}
    """Environment variables that stand for secrets."""
    git_name: str = ""
    git_email: str = ""
    git_logins: list[GitLogin] = []
    token_is_anthropics_key: bool = True
    """Not for a user with a sign-in of their own there, which `ANTHROPIC_API_KEY` would override."""
    ssh_hosts: list[str] = []
    """Those of the forges and of the logins' hosts whose SSH remotes stay as they are."""
