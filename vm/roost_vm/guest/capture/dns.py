"""Answers every DNS query with the one captured address, without I/O (RFC 1035)."""

import socket
import struct

from roost_vm.link.messages.egress import CAPTURE_ADDRESS

TTL_SECONDS = 3600
_HEADER = struct.Struct("!HHHHHH")
_RESPONSE, _OPCODE, _RECURSION_DESIRED, _AUTHORITATIVE_AND_RECURSIVE = 0x8000, 0x7800, 0x0100, 0x0480
_FORMAT_ERROR = 1
_ADDRESS_QUESTION = b"\x00\x01\x00\x01"
_NAME_IN_QUESTION = b"\xc0\x0c"
_MAX_LABEL_BYTES = 63


def answer(query: bytes) -> bytes | None:
    """Questions for anything but an IPv4 address get an empty answer, so that clients stop looking at once."""
    if len(query) < _HEADER.size:
        return None
    number, flags, questions, *_ = _HEADER.unpack_from(query)
    if flags & _RESPONSE:
        return None
    reply_flags = _RESPONSE | _AUTHORITATIVE_AND_RECURSIVE | flags & (_OPCODE | _RECURSION_DESIRED)
    end = _HEADER.size
    while end < len(query) and 0 < query[end] <= _MAX_LABEL_BYTES:
        end += 1 + query[end]
    if flags & _OPCODE or questions != 1 or end + 5 > len(query) or query[end]:
        return _HEADER.pack(number, reply_flags | _FORMAT_ERROR, 0, 0, 0, 0)
    question = query[_HEADER.size : end + 5]
    if not question.endswith(_ADDRESS_QUESTION):
        return _HEADER.pack(number, reply_flags, 1, 0, 0, 0) + question
    address = "127.0.0.1" if query[:end].lower().endswith(b"\x09localhost") else CAPTURE_ADDRESS
    record = _NAME_IN_QUESTION + _ADDRESS_QUESTION + struct.pack("!IH", TTL_SECONDS, 4) + socket.inet_aton(address)
    return _HEADER.pack(number, reply_flags, 1, 1, 0, 0) + question + record
