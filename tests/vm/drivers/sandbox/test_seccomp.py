"""The filter, run by a small BPF interpreter, so that both architectures are covered on either."""

import errno
import socket
import struct

import pytest

from roost_vm.drivers.sandbox import seccomp


def verdict(program, audit, number, argument=0):
    data, steps, index, value = (
        struct.pack("<IIQQ", number, audit, 0, argument),
        list(struct.iter_unpack("HBBI", program)),
        0,
        0,
    )
    while True:
        code, if_true, if_false, operand = steps[index]
        index += 1
        if code == seccomp.RETURN:
            return "allowed" if operand == seccomp.ALLOW else operand & 0xFFFF
        if code == seccomp.LOAD_WORD:
            [value] = struct.unpack_from("<I", data, operand)
        else:
            index += if_true if (value == operand if code == seccomp.JUMP_IF_EQUAL else value >= operand) else if_false


@pytest.mark.parametrize("architecture", seccomp.ARCHITECTURES)
def test_every_way_to_a_vsock_socket_is_refused_and_other_sockets_are_not(architecture):
    program, calls = seccomp.program(architecture), seccomp.ARCHITECTURES[architecture]
    assert verdict(program, calls.audit, calls.socket, socket.AF_VSOCK) == errno.EPERM
    assert verdict(program, calls.audit, calls.socket, socket.AF_VSOCK | 1 << 32) == errno.EPERM
    assert verdict(program, calls.audit, calls.socket | seccomp.FIRST_X32_CALL, socket.AF_VSOCK) == errno.ENOSYS
    assert verdict(program, 0x40000003, 359, socket.AF_VSOCK) == errno.ENOSYS  # i386
    assert verdict(program, calls.audit, seccomp.IO_URING_SETUP) == errno.ENOSYS
    assert verdict(program, calls.audit, calls.socket, socket.AF_INET) == "allowed"
    assert verdict(program, calls.audit, 0, socket.AF_VSOCK) == "allowed"
