"""The link's wire format: a hello from each end, then frames.

    hello   "\\x89ROOST\\r\\n" | role u8 | nonce 16 bytes | version u16 | window u32
    frame   kind u8 | stream u32 | length u32 | CRC-32 of the payload u32 | payload

Numbers are big-endian. A serial port has no connections, so a new epoch can begin in the middle of a frame. The host
then sends `PADDING` before its hello: that completes the frame, the checksum keeps it from being delivered, and the
guest goes looking for a hello. The host in turn skips everything before the hello that repeats its nonce.
"""

import enum
import struct
import zlib
from dataclasses import dataclass

from msgspec import Struct

from roost_vm.errors import RoostError

VERSION = 1
MAGIC = b"\x89ROOST\r\n"
NONCE_BYTES = 16
MAX_PAYLOAD_BYTES = 32 * 1024

_HELLO = struct.Struct(f"!{len(MAGIC)}sB{NONCE_BYTES}sHI")
_HEADER = struct.Struct("!BIII")
PADDING = b"\xff" * (MAX_PAYLOAD_BYTES + 2 * _HEADER.size)


class ProtocolError(RoostError):
    """The other end broke the link's rules. The link cannot go on."""


class Role(enum.IntEnum):
    """Which end speaks. The value is also the id of the first stream that end opens."""

    HOST = 1
    GUEST = 2


class Kind(enum.IntEnum):
    OPEN = 1  # payload: the request, as JSON
    DATA = 2
    CREDIT = 3  # payload: u32, how many more bytes the receiver of this frame may send
    EOF = 4  # the sender will write no more
    CLOSE = 5  # the sender will neither write nor read; payload: nothing, or "code message"


DATA = Kind.DATA
"""For the path of a key: in Python 3.11, naming an enum's member is a call."""
_KINDS = {kind.value: kind for kind in Kind}


@dataclass(frozen=True)
class Hello:
    role: Role
    nonce: bytes
    window: int
    version: int = VERSION

    def encode(self) -> bytes:
        return _HELLO.pack(MAGIC, self.role, self.nonce, self.version, self.window)


class Frame(Struct, frozen=True):
    kind: Kind
    stream: int
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(self.kind, self.stream, len(self.payload), zlib.crc32(self.payload)) + self.payload


class Decoder:
    """Takes bytes, however they are split, and gives hellos and frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def hello(self, role: Role, nonce: bytes = b"") -> Hello | None:
        """Drop everything before the next hello from `role` (with that nonce, if given) and return it once whole."""
        start = self._buffer.find(MAGIC + bytes([role]) + nonce)
        if start < 0:
            del self._buffer[: -_HELLO.size]
            return None
        del self._buffer[:start]
        if len(self._buffer) < _HELLO.size:
            return None
        _, _, nonce, version, window = _HELLO.unpack_from(self._buffer)
        del self._buffer[: _HELLO.size]
        return Hello(role, nonce, window, version)

    def frame(self) -> Frame | None:
        """Return the next frame once whole. Bytes that raise `ProtocolError` stay, for `hello` to search."""
        buffer = self._buffer
        if len(buffer) < _HEADER.size:
            return None
        kind, stream, length, checksum = _HEADER.unpack_from(buffer)
        if kind not in _KINDS:
            raise ProtocolError(f"A link frame has the unknown kind {kind}.")
        if length > MAX_PAYLOAD_BYTES:
            raise ProtocolError(f"A link frame of {length} bytes is over the limit of {MAX_PAYLOAD_BYTES}.")
        end = _HEADER.size + length
        if len(buffer) < end:
            return None
        payload = bytes(buffer[_HEADER.size : end])
        if zlib.crc32(payload) != checksum:
            raise ProtocolError("A link frame is damaged.")
        del buffer[:end]
        return Frame(_KINDS[kind], stream, payload)
