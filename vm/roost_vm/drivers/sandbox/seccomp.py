"""The system calls that a sandbox may not make, as a classic BPF program for bubblewrap."""

import errno
import socket
import struct

import msgspec

from roost_vm.errors import RoostError

LOAD_WORD, JUMP_IF_EQUAL, JUMP_IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
NUMBER_OFFSET, ARCHITECTURE_OFFSET, FIRST_ARGUMENT_OFFSET = 0, 4, 16
FIRST_X32_CALL = 0x40000000
IO_URING_SETUP = 425


class Calls(msgspec.Struct, frozen=True):
    """One architecture's numbers."""

    audit: int
    socket: int
    keyrings: tuple[int, ...]
    bpf: int
    perf_event_open: int
    userfaultfd: int


ARCHITECTURES = {
    "x86_64": Calls(0xC000003E, socket=41, keyrings=(248, 249, 250), bpf=321, perf_event_open=298, userfaultfd=323),
    "aarch64": Calls(0xC00000B7, socket=198, keyrings=(217, 218, 219), bpf=280, perf_event_open=241, userfaultfd=282),
}


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _refuse_if(test: int, value: int, error: int) -> bytes:
    return _step(test, value, if_false=1) + _step(RETURN, FAIL_WITH | error)


def program(architecture: str) -> bytes:
    """Refuse vsock sockets, which no network namespace confines, and every other way to make one."""
    calls = ARCHITECTURES.get(architecture)
    if calls is None:
        raise RoostError(f"The sandbox driver runs on x86_64 and aarch64, and this host is {architecture}.")
    # io_uring makes sockets without the socket call. The rest are shared with the host, or are common ways into it.
    absent = (IO_URING_SETUP, *calls.keyrings, calls.bpf, calls.perf_event_open, calls.userfaultfd)
    return b"".join(
        [
            # The 32-bit and x32 interfaces number their calls differently, so they are refused whole.
            _step(LOAD_WORD, ARCHITECTURE_OFFSET),
            _step(JUMP_IF_EQUAL, calls.audit, if_true=1),
            _step(RETURN, FAIL_WITH | errno.ENOSYS),
            _step(LOAD_WORD, NUMBER_OFFSET),
            _refuse_if(JUMP_IF_AT_LEAST, FIRST_X32_CALL, errno.ENOSYS),
            *(_refuse_if(JUMP_IF_EQUAL, number, errno.ENOSYS) for number in absent),
            _step(JUMP_IF_EQUAL, calls.socket, if_false=3),
            _step(LOAD_WORD, FIRST_ARGUMENT_OFFSET),
            _refuse_if(JUMP_IF_EQUAL, socket.AF_VSOCK, errno.EPERM),
            _step(RETURN, ALLOW),
        ]
    )
