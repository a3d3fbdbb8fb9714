"""Finds the server name in the first bytes of a TLS connection, without I/O (RFC 8446, section 4.1.2)."""

import msgspec

from roost_vm.errors import RoostError

MAX_HELLO_BYTES = 32 * 1024
_HANDSHAKE_RECORD = 22
_RECORD_HEADER_BYTES = 5
_CLIENT_HELLO = 1
_SERVER_NAME = 0


class HelloError(RoostError):
    """The bytes are not a TLS hello."""


class Hello(msgspec.Struct, frozen=True):
    server_name: str | None
    """As the client wrote it; not yet known to be a host name."""


class HelloReader:
    """Feed it what arrives until it returns the hello. `received` then holds every byte, to be replayed."""

    def __init__(self) -> None:
        self.received = bytearray()
        self._next_record = 0
        self._message = bytearray()

    def feed(self, data: bytes) -> Hello | None:
        self.received += data
        while (fragment := self._take_record()) is not None:
            self._message += fragment
            if self._message[0] != _CLIENT_HELLO:
                raise HelloError("The first TLS message is not a client's hello.")
            end = 4 + int.from_bytes(self._message[1:4])
            if len(self._message) >= end:
                return _parse(_Cursor(bytes(self._message[4:end])))
        return None

    def _take_record(self) -> bytes | None:
        start = self._next_record + _RECORD_HEADER_BYTES
        header = self.received[self._next_record : start]
        if header and header[0] != _HANDSHAKE_RECORD:
            raise HelloError("Port 443 carries only TLS. Use an https:// address.")
        if len(header) < _RECORD_HEADER_BYTES:
            return None
        end = start + int.from_bytes(header[3:])
        if end == start:
            raise HelloError("The TLS hello has an empty record.")
        if end > MAX_HELLO_BYTES:
            raise HelloError(f"The TLS hello is over the limit of {MAX_HELLO_BYTES} bytes.")
        if len(self.received) < end:
            return None
        self._next_record = end
        return bytes(self.received[start:end])


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def take(self, count: int) -> bytes:
        if self._at + count > len(self._data):
            raise HelloError("The TLS hello is cut short.")
        self._at += count
        return self._data[self._at - count : self._at]

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width))

    def vector(self, width: int) -> bytes:
        """Bytes that follow their own length."""
        return self.take(self.number(width))


def _parse(hello: _Cursor) -> Hello:
    hello.take(2 + 32)  # version and random
    hello.vector(1)  # session
    hello.vector(2)  # cipher suites
    hello.vector(1)  # compression methods
    extensions = _Cursor(hello.vector(2) if hello else b"")
    names = []
    while extensions:
        kind, body = extensions.number(2), extensions.vector(2)
        if kind == _SERVER_NAME:
            entries = _Cursor(_Cursor(body).vector(2))
            while entries:
                entries.take(1)  # the type, of which only "host name" exists
                names.append(entries.vector(2).decode("ascii", "replace"))
    # With two names, the policy might judge one while the upstream serves the other.
    if len(names) > 1:
        raise HelloError("The TLS hello names more than one server.")
    return Hello(names[0] if names else None)
