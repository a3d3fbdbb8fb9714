"""Tells a program why its connection to another port than 443 goes nowhere, in its own protocol if that is known."""

import asyncio
import contextlib
import re
import struct

from roost_server.egress.wire.channel import Channel
from roost_vm.errors import RoostError
from roost_vm.tasks import within

FIRST_WORDS_SECONDS = 1
"""A program that says nothing for so long is waiting for the server to speak."""
EXPLAIN_SECONDS = 5

_POSTGRES_ENCRYPTION_REQUESTS = (struct.pack("!II", 8, 80877103), struct.pack("!II", 8, 80877104))
_POSTGRES_VERSION_3 = b"\x00\x03"
_SSH_DISCONNECT, _SSH_HOST_NOT_ALLOWED = 1, 1


async def explain(program: Channel, error: RoostError) -> bool:
    """Return whether there was a way to say it."""
    answer = None
    with contextlib.suppress(RoostError, TimeoutError):
        async with asyncio.timeout(EXPLAIN_SECONDS):
            first = await within(program.read(), FIRST_WORDS_SECONDS)
            for _ in _POSTGRES_ENCRYPTION_REQUESTS:
                if first in _POSTGRES_ENCRYPTION_REQUESTS:
                    await program.write(b"N")
                    first = await program.read()
            if answer := _answer(first, error):
                await program.write(answer)
                program.write_eof()
                while await program.read():  # A program that cannot finish sending may never read the answer.
                    pass
    return answer is not None


def _answer(first: bytes, error: RoostError) -> bytes | None:
    text = re.sub(r"[^ -~]", "?", str(error)).encode()
    if re.match(rb"[A-Z]+ \S+ HTTP/1\.[01]\r?\n", first):
        # In the status line too, which is what apt and pip show.
        head = b"HTTP/1.1 %d %b\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
        return head % (error.status, text, len(text) + 1) + text + b"\n"
    if first.startswith(b"SSH-2.0-"):  # RFC 4253, sections 6 and 11.1
        payload = struct.pack("!BII", _SSH_DISCONNECT, _SSH_HOST_NOT_ALLOWED, len(text)) + text + bytes(4)
        padding = 4 + -(len(payload) + 9) % 8
        return b"SSH-2.0-roost\r\n" + struct.pack("!IB", 1 + len(payload) + padding, padding) + payload + bytes(padding)
    if first[4:6] == _POSTGRES_VERSION_3 and int.from_bytes(first[:4]) == len(first):
        fields = b"SFATAL\0VFATAL\0C08004\0M%b\0\0" % text
        return b"E" + struct.pack("!I", 4 + len(fields)) + fields
    if re.match(rb"\*\d+\r\n\$", first):  # Redis
        return b"-ERR %b\r\n" % text
    return None
