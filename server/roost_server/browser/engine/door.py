"""The first step inside the browser's confinement: listen there, hand that socket to the server, and go on.

Run as a script, with the standard library only: door.py DOOR PORT PROGRAM ARGUMENT...
"""

import os
import socket
import sys


def main(door: str, port: str, *program: str) -> None:
    with socket.create_server(("", int(port))) as listener, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.connect(door)
        socket.send_fds(server, [b"listener"], [listener.fileno()])
    os.execv(program[0], program)


if __name__ == "__main__":
    main(*sys.argv[1:])
