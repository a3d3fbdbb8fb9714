"""The guest's supervisor, which keeps the user's services running. The host stores what they are."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost_vm.link import Request
from roost_vm.link.messages.ports import Port

MAX_SERVICES = 32
MAX_SERVICE_PORTS = 16
MAX_NAME_CHARACTERS = 40
REPORT_GAP_SECONDS = 0.25
"""The guest sends reports no faster, and the host takes them no faster."""

Ports = Annotated[list[Port], Meta(max_length=MAX_SERVICE_PORTS)]
Phase = Literal["starting", "running", "restarting", "stopping", "stopped"]


class ServiceSpec(Struct, frozen=True):
    name: str
    argv: list[str]
    cwd: str
    """Absolute, or from the home folder."""
    stopped: bool = False
    usual_ports: Ports = []
    """Where it has listened before. A visit to one of them waits while the service starts."""


class ServiceStatus(Struct, frozen=True):
    name: Annotated[str, Meta(max_length=MAX_NAME_CHARACTERS)]
    phase: Phase
    ports: Ports = []
    restarts: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    """How often it has ended by itself since it was last started on purpose, or by a boot."""
    exit_status: Annotated[int, Meta(ge=0, le=255)] | None = None
    """Of the last such end, as a shell reports it."""


class ServiceReport(Struct):
    services: Annotated[list[ServiceStatus], Meta(max_length=MAX_SERVICES)]


class Supervise(Request, tag="supervisor.supervise"):
    """On each link. A list of every `ServiceSpec` follows, and an empty reply says that the changes have begun."""


class StartService(Request, tag="supervisor.start"):
    """End the service if it runs, and start it. The reply is `Trial`."""

    spec: ServiceSpec


class Trial(Struct):
    """How a service's first moment went."""

    status: ServiceStatus
    problem: str | None
    """Why it did not last. It is tried again all the same, as after any other end."""


class StopService(Request, tag="supervisor.stop"):
    """Replies once all of its processes have ended."""

    name: str
    forget: bool = False
    """Also delete its log."""


class WatchServices(Request, tag="supervisor.watch"):
    """The guest sends a `ServiceReport` at once, and another whenever it changes."""


class ReadServiceLog(Request, tag="supervisor.log"):
    """The stream carries the last lines of the log as they were printed, and with `follow` all that comes later."""

    name: str
    lines: int
    follow: bool = False
