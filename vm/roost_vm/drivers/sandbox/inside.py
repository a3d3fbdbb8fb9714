"""The step after bubblewrap: finish the sandbox, give up what that took, and become the guest.

bubblewrap can grant network capabilities only to uid 0, but programs that believe they are root misbehave where
they cannot act like it (tar restores owners and fails). So this process does what needs the capabilities, and then
enters a second user namespace as an ordinary user. It keeps capabilities there that its children lose at exec,
which is what stops them from tracing it.

Usage: python -m roost_vm.drivers.sandbox.inside LOCK_FD MODULE ARGUMENT...
"""

import ctypes
import os
import runpy
import signal
import sys

from roost_vm import redirection

USER_ID = 1000
CLONE_NEWUSER = 0x10000000
PR_SET_PDEATHSIG = 1


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def prepare_network() -> None:
    redirection.prepare_network()
    _write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")


def _become_user() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWUSER) != 0:
        raise OSError(ctypes.get_errno(), "creating a user namespace failed")
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{USER_ID} 0 1")
    _write("/proc/self/gid_map", f"{USER_ID} 0 1")
    _write("/proc/sys/user/max_user_namespaces", "0")  # They would open much more of the host's kernel.
    # The server watches bubblewrap, so the sandbox must not outlive it. A change of user clears this: it comes last.
    libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def main(lock: str, module: str, *arguments: str) -> None:
    os.set_inheritable(int(lock), False)
    prepare_network()
    _become_user()
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
