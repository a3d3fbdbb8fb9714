"""TCP ports that programs in a machine listen on."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_vm.link import Request

MAX_PORTS = 100  # In one report.
MAX_PROGRAM_CHARACTERS = 80

Port = Annotated[int, Meta(ge=1, le=65535)]


class ListeningPort(Struct, frozen=True):
    port: Port
    program: Annotated[str, Meta(max_length=MAX_PROGRAM_CHARACTERS)]  # Empty if unknown.


class PortReport(Struct):
    ports: Annotated[list[ListeningPort], Meta(max_length=MAX_PORTS)]


class WatchPorts(Request, tag="ports.watch"):
    """The guest sends a `PortReport` at once, and another whenever it changes."""


class Connected(Struct):
    pass


class ConnectPort(Request, tag="ports.connect"):
    """The guest connects to this port on its own loopback and sends `Connected`; the connection's bytes follow."""

    port: Port
