"""What is kept about an MCP server, and what the API says of one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from roost_server.http.versions import version_of
from roost_vm.errors import ForbiddenError, UnavailableError

Word = Annotated[str, Meta(max_length=16_000, pattern=r"^[ -~]*\Z")]


class SignInNeededError(ForbiddenError):
    code = "sign_in"

    def __init__(self) -> None:
        super().__init__("The server wants a sign-in or a new token. The user does that under Settings, MCP servers.")


class ScopeNeededError(ForbiddenError):
    code = "sign_in"

    def __init__(self, scopes: list[str]) -> None:
        self.scopes = scopes
        wanted = f"the scope{'s' * (len(scopes) > 1)} {' '.join(scopes)}" if scopes else "more access than it was given"
        super().__init__(
            f"For this, the server wants {wanted}. The user signs in again or gives a new token under Settings, "
            "MCP servers. Its other tools still work."
        )


class SessionLostError(UnavailableError):
    """The server has not acted on the request."""


class Tool(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool


class Listing(Struct, frozen=True):
    description: str = ""
    tools: list[Tool] = []
    at: float = 0


class Registration(Struct, frozen=True):
    """roost as a client of one authorization server."""

    client_id: Word
    client_secret: Word | None = None
    token_endpoint_auth_method: str | None = None


class Grant(Struct, frozen=True):
    client: Registration
    token_endpoint: str
    resource: str
    access_token: str = ""
    refresh_token: str | None = None
    expires_at: float | None = None
    scopes: list[str] = []
    """As asked for."""


class NewServer(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    """Its namespace."""
    url: Annotated[str, Meta(max_length=2000)]
    token: Word = ""
    """A bearer token, for a server without OAuth."""
    client_id: Word = ""
    """For a server at which roost cannot register itself."""
    client_secret: Word = ""
    scope: Word = ""
    """By default, what the server asks for."""


class NewToken(Struct, frozen=True, forbid_unknown_fields=True):
    token: Word
    version: str | None = None
    """Of the server, as it was listed."""


class Remote(Struct, frozen=True):
    given: NewServer
    grant: Grant | None = None
    signed_out: bool = False
    listing: Listing = Listing()
    revision: str = ""
    """New whenever `given` is."""
    more_scopes: list[str] = []
    """What the server has demanded since it was added. Each later sign-in asks for these too."""

    @property
    def version(self) -> str:
        return version_of((self.given.name, self.revision))

    @property
    def missing_scopes(self) -> list[str]:
        return [scope for scope in self.more_scopes if not (self.grant and scope in self.grant.scopes)]

    @property
    def token(self) -> str:
        return self.grant.access_token if self.grant else self.given.token


class ServerView(Struct):
    name: str
    host: str | None
    """Null for one of the operator's. The rest of the address is left out, since it may hold a key."""
    state: Literal["ready", "sign_in", "failed"]
    oauth: bool
    """A sign-in can be tried."""
    actions: list[str]
    version: str = ""
    missing_scopes: list[str] = []
    """What some of its tools need, and the next sign-in will ask for."""


class SignIn(Struct):
    url: str


class Return(Struct, frozen=True):
    """What the authorization server sent the browser back with."""

    state: str
    code: str = ""
    iss: str | None = None
    error: str = ""
