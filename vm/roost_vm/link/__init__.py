"""One byte pipe that carries many streams between the host and a guest."""

from roost_vm.link.frames import ProtocolError
from roost_vm.link.joining import relay, splice
from roost_vm.link.link import Link
from roost_vm.link.pipe import Pipe, SocketPipe
from roost_vm.link.services import PeerServices, Request, Services
from roost_vm.link.stream import LinkLostError, Stream

__all__ = [
    "Link",
    "LinkLostError",
    "PeerServices",
    "Pipe",
    "ProtocolError",
    "Request",
    "Services",
    "SocketPipe",
    "Stream",
    "relay",
    "splice",
]
