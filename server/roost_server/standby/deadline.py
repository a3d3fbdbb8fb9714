"""A time at which the kernel kills this process, whether it is running, stalled or frozen."""

import ctypes
import os
import signal
import struct
import time

SIGEV_SIGNAL = 0
SIGEVENT_BYTES = 64
TIMER_ABSTIME = 1


class Deadline:
    """A check of the process's own would come too late: after a thaw, any thread may run first."""

    def __init__(self, moment: float) -> None:
        self._library = ctypes.CDLL("librt.so.1", use_errno=True)
        self._timer = ctypes.c_void_p()
        event = struct.pack("Pii", 0, signal.SIGKILL, SIGEV_SIGNAL).ljust(SIGEVENT_BYTES, b"\0")
        _check(self._library.timer_create(time.CLOCK_BOOTTIME, event, ctypes.byref(self._timer)))
        self.move(moment)

    def move(self, moment: float) -> None:
        """`moment` is on the clock `CLOCK_BOOTTIME`. One that has passed kills at once."""
        once_at = struct.pack("4l", 0, 0, *divmod(int(moment * 10**9), 10**9))
        _check(self._library.timer_settime(self._timer, TIMER_ABSTIME, once_at, None))


def _check(result: int) -> None:
    if result:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
