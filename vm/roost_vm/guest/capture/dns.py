"""Answers DNS queries with the addresses that the guest catches, without I/O (RFC 1035)."""

import socket
import struct
from collections.abc import Callable

TTL_SECONDS = 3600
_HEADER = struct.Struct("!HHHHHH")
_RESPONSE, _OPCODE, _RECURSION_DESIRED, _AUTHORITATIVE_AND_RECURSIVE = 0x8000, 0x7800, 0x0100, 0x0480
_FORMAT_ERROR, _NO_SUCH_NAME = 1, 3
_ADDRESS_QUESTION = b"\x00\x01\x00\x01"
_NAME_IN_QUESTION = b"\xc0\x0c"
_MAX_LABEL_BYTES, _MAX_NAME_BYTES = 63, 254


def answer(query: bytes, address_of: Callable[[str], str], *, from_container: bool = False) -> bytes | None:
    """Questions for anything but an IPv4 address get an empty answer, so that clients stop looking at once.

    A name with no dot that a container asks for is that of another container, which is not running.
    """
    if len(query) < _HEADER.size:
        return None
    number, flags, questions, *_ = _HEADER.unpack_from(query)
    if flags & _RESPONSE:
        return None
    reply_flags = _RESPONSE | _AUTHORITATIVE_AND_RECURSIVE | flags & (_OPCODE | _RECURSION_DESIRED)
    end, labels = _HEADER.size, []
    while end < len(query) and 0 < query[end] <= _MAX_LABEL_BYTES:
        labels.append(query[end + 1 : end + 1 + query[end]])
        end += 1 + query[end]
    if flags & _OPCODE or questions != 1 or end + 5 > len(query) or query[end] or end - _HEADER.size > _MAX_NAME_BYTES:
        return _HEADER.pack(number, reply_flags | _FORMAT_ERROR, 0, 0, 0, 0)
    question = query[_HEADER.size : end + 5]
    name = b".".join(labels).lower().decode("latin-1")
    if from_container and len(labels) == 1 and name != "localhost":
        return _HEADER.pack(number, reply_flags | _NO_SUCH_NAME, 1, 0, 0, 0) + question
    if not question.endswith(_ADDRESS_QUESTION):
        return _HEADER.pack(number, reply_flags, 1, 0, 0, 0) + question
    address = "127.0.0.1" if name.rpartition(".")[2] == "localhost" else address_of(name)
    record = _NAME_IN_QUESTION + _ADDRESS_QUESTION + struct.pack("!IH", TTL_SECONDS, 4) + socket.inet_aton(address)
    return _HEADER.pack(number, reply_flags, 1, 1, 0, 0) + question + record
