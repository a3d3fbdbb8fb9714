"""A pseudo-terminal with a login shell on it."""

import fcntl
import os
import struct
import termios

from roost_vm.errors import LimitError
from roost_vm.guest.space import UserSpace
from roost_vm.guest.terminals.ssh_agent import login_shell
from roost_vm.link.messages.terminals import EchoMode

READ_BYTES = 64 * 1024
"""The most that one read returns. Parsing it is quick enough that a flood delays no other terminal's echo."""
_TRICKLE_BYTES = 256
_IUTF8 = 0o40000  # Python names it only from 3.13.
_INPUT_FLAGS, _LOCAL_FLAGS = 0, 3


class Pty:
    def __init__(self, space: UserSpace, name: str, cols: int, rows: int) -> None:
        try:
            # Holding the far end too keeps reads from failing while no program has it open.
            self.fd, self._far_end = os.openpty()
        except OSError as error:
            raise LimitError(f"The machine cannot open another terminal: {error.strerror}.") from None
        try:
            os.set_blocking(self.fd, False)
            modes = termios.tcgetattr(self._far_end)
            modes[_INPUT_FLAGS] |= _IUTF8
            termios.tcsetattr(self._far_end, termios.TCSANOW, modes)
            self.resize(cols, rows)
            end = self._far_end
            argv, environment = login_shell(space, name)
            environment |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "ROOST_TERMINAL": name}
            self.shell = space.spawn(argv, stdin=end, stdout=end, stderr=end, env=environment, tty=True)
        except BaseException:
            self.close()
            raise

    @property
    def echo_mode(self) -> EchoMode:
        flags = termios.tcgetattr(self.fd)[_LOCAL_FLAGS]
        return "line" if flags & termios.ECHO else "hidden" if flags & termios.ICANON else "raw"

    def read(self) -> bytes:
        """Return what is waiting. The kernel hands over 4 kB at a time, so a flood takes several calls."""
        parts, size = [], 0
        try:
            while size < READ_BYTES:
                parts.append(part := os.read(self.fd, READ_BYTES))
                size += len(part)
                if size < _TRICKLE_BYTES or not part:
                    break
        except BlockingIOError:
            pass
        return b"".join(parts)

    def write(self, data: memoryview) -> int:
        try:
            return os.write(self.fd, data)
        except BlockingIOError:
            return 0

    def resize(self, cols: int, rows: int) -> None:
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def close(self) -> None:
        """The kernel then hangs up on the shell and its foreground job."""
        os.close(self._far_end)
        os.close(self.fd)
