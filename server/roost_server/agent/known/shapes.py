"""What the routes of the known agents give."""

from typing import Literal

from msgspec import Struct

from roost_vm.link.messages.providers import Api

PATH = "/api/v1/known-agents"


class KnownAgentView(Struct, frozen=True):
    name: str
    title: str
    state: Literal["available", "installing", "installed", "failed"]
    """In this machine, if it is awake. A turn also installs one that you have elsewhere."""
    detail: str
    """How far the installation is, or why it failed."""
    apis: list[Api]
    """The formats of the providers that it can use."""
    provider: str
    """The one that it uses without a sign-in. Empty if you have none that fits."""
    account: str
    """What it signs in to."""
    tunnelled: bool
    """You have begun a sign-in, so roost does not read what goes to that vendor."""
    signed_in: bool | None
    """In this machine. Null while that is not awake."""


class SignInTerminal(Struct, frozen=True):
    terminal: str
    """The name of the terminal in which the agent's own sign-in runs."""
