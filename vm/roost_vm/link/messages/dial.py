"""What a machine that dials in says before its link starts, and the line to a ws-term agent."""

from typing import Annotated

import msgspec

from roost_vm.errors import UnauthorizedError
from roost_vm.link.services import Request

LINK_PATH = "/api/v1/link"
TOKEN_PREFIX = "roost-machine-"


class TokenRefusedError(UnauthorizedError):
    """The one refusal after which a machine stops dialling. A token that was only late to arrive is not this."""

    code = "token_refused"


class Auth(msgspec.Struct, tag="auth"):
    """The machine's first message."""

    token: str


class Welcome(msgspec.Struct, tag="welcome"):
    """The gateway's answer. Binary messages then carry the link, whose handshake compares versions."""

    name: str
    token: str | None = None
    """Given in exchange for a single-use ticket: dial with this from now on."""


class Refusal(msgspec.Struct, tag="error"):
    code: str
    message: str


class OpenAgentLine(Request, tag="dial.ws_term"):
    """The host sends the agent's output as plain bytes. The guest sends records: `Keys` or `Size` as JSON."""


class Keys(msgspec.Struct, tag="keys"):
    data: bytes


class Size(msgspec.Struct, tag="resize"):
    """Also ws-term's own message."""

    rows: Annotated[int, msgspec.Meta(ge=0, le=65535)]
    cols: Annotated[int, msgspec.Meta(ge=0, le=65535)]
