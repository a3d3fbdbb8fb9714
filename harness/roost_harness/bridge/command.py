"""Hands a command line to init, and prints what comes back. `roost_vm.guest.tools` describes the exchange.

An agent runs this often, so it imports nothing that Python has not loaded by the time it starts, but for `_socket`.
"""

import _socket
import os
import sys

VERSION = b"1"
MAX_INPUT_BYTES = 1024 * 1024


def main() -> None:
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    os._exit(status)


def run(argv: list[str]) -> int:
    stdin = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if "-" in argv and sys.stdin else b""
    if len(stdin) > MAX_INPUT_BYTES:
        return _fail("too_large", "The input is over the limit of 1 MiB.")
    claims = [os.environ.get("ROOST_ROLE", ""), os.environ.get("ROOST_CONVERSATION", ""), _directory()]
    words = b"\0".join([VERSION, *map(os.fsencode, claims + argv)])
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(os.environ.get("ROOST_TOOLS_SOCKET", "/run/roost/tools.sock"))
        connection.sendall(len(words).to_bytes(4) + words + len(stdin).to_bytes(4) + stdin)
    except OSError:
        return _fail("unavailable", "Cannot reach roost. Run this inside a roost machine.")
    with open(connection.detach(), "rb") as answers:
        while record := answers.read(int.from_bytes(answers.read(4))):
            if record[0] == 0:
                return record[1]
            _write(record[0], record[1:])
    return _fail("unavailable", "The machine stopped before the answer came. See `tools async list`.")


def _directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "~"


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _fail(code: str, message: str) -> int:
    _write(2, f'{{"error": {{"code": "{code}", "message": "{message}"}}}}\n'.encode())
    return 1
