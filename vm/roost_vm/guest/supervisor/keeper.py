"""The parent of one run of a service. It runs as the user, writes the log, and lasts while any descendant does.

Orphans become its children, so the supervisor finds even a daemon below it. It prints `STARTED` once the command
runs and `ENDED` once that has ended. As it exits, with the command's status, it prints the end of the output.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time

from roost_vm.guest.supervisor import log_file

ORDER_VARIABLE = "ROOST_SERVICE_ORDER"
"""The name, argv and folder, as JSON. In the keeper's own argv, `pkill -f` would match them."""
STARTED, ENDED = b"\0started\0", b"\0ended\0"
CANNOT_START_STATUS = 127
LAST_WORDS_BYTES = 600
DRAIN_SECONDS = 1
PR_SET_CHILD_SUBREAPER = 36


class Output:
    def __init__(self, name: str) -> None:
        self._name = name
        self.last = b""

    def copy(self, descriptor: int) -> None:
        while data := os.read(descriptor, log_file.CHUNK_BYTES):
            log_file.append(self._name, data)
            self.last = (self.last + data)[-LAST_WORDS_BYTES:]

    def remark(self, text: str) -> None:
        start = "\n" if self.last and not self.last.endswith(b"\n") else ""
        log_file.append(self._name, os.fsencode(f"{start}[roost {time.strftime('%F %T %Z')}] {text}\n"))


def _start(name: str, argv: list[str], cwd: str) -> subprocess.Popen[bytes]:
    folder = os.path.normpath(os.path.join(os.path.expanduser("~"), os.path.expanduser(cwd)))
    return subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,  # Never closed: many watchers quit at the end of their input.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env={"PYTHONUNBUFFERED": "1", **os.environ, "PWD": folder, "ROOST_SERVICE": name},
        process_group=0,
    )


def _tell(news: bytes) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), news)


def keep(name: str, argv: list[str], cwd: str) -> int:
    output = Output(name)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        child = _start(name, argv, cwd)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        problem = f"{error.filename}: {'no such command or folder in the machine' if missing else error.strerror}."
        output.remark(problem)
        _tell(os.fsencode(problem))
        return CANNOT_START_STATUS

    def pass_on(*_: object) -> None:
        with contextlib.suppress(OSError):
            if child.returncode is None:
                os.kill(child.pid, signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    output.remark("started")
    _tell(STARTED)
    assert child.stdout
    copying = threading.Thread(target=output.copy, args=(child.stdout.fileno(),), daemon=True)
    copying.start()
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, wait_status = os.wait()
            if pid == child.pid:
                code = os.waitstatus_to_exitcode(wait_status)
                child.returncode = code if code >= 0 else 128 - code
                _tell(ENDED)
    copying.join(DRAIN_SECONDS)  # A process outside the service may have been handed the pipe.
    output.remark(f"ended with status {child.returncode}")
    _tell(output.last)
    return child.returncode


if __name__ == "__main__":
    sys.exit(keep(*json.loads(os.environ.pop(ORDER_VARIABLE))))
