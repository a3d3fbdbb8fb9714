"""Sockets that the host makes in a machine, with the user's rights and in the user's network."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_vm.link import Request

AnyPort = Annotated[int, Meta(ge=0, le=65535)]


class Address(Struct, frozen=True):
    """A host and a TCP port, or else the path of a Unix socket, which may be relative to home."""

    host: Annotated[str, Meta(max_length=255)] = ""
    port: AnyPort = 0
    path: Annotated[str, Meta(max_length=4096)] | None = None

    def __str__(self) -> str:
        return f"{self.host or '*'}:{self.port}" if self.path is None else self.path


class ConnectSocket(Request, tag="sockets.connect"):
    """The guest sends the `Address` once it has connected; the connection's bytes follow."""

    address: Address


class Listen(Request, tag="sockets.listen"):
    """The guest sends the `Address` that it took, and listens for as long as the stream is open.

    This replaces an earlier listener of that name, whose link may have ended unnoticed.
    """

    name: str
    address: Address


class Accept(Request, tag="sockets.accept"):
    """The guest waits for a connection to that listener and sends its peer's `Address`; its bytes follow."""

    name: str


def agent_socket(home: str, name: str) -> str:
    """Where a forwarded SSH agent listens."""
    return f"{home}/.cache/roost/ssh/{name}"


def terminal_agent_socket(home: str, terminal: str) -> str:
    """A terminal outlives connections, so its programs know one path, which each client that brings an agent serves."""
    return agent_socket(home, f"terminal-{terminal}")
