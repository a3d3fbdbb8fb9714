"""Runs one command on a terminal of its own, for `ssh -t HOST COMMAND`. Its arguments are COLS ROWS COMMAND...

Standard input carries frames of keys or of a new size; standard output is what the terminal shows.
"""

import contextlib
import os
import pty
import signal
import struct
import sys
import termios
import threading

FRAME = struct.Struct("!HHI")  # Columns and rows (zeros for no change), then how many bytes of keys follow.
READ_BYTES = 64 * 1024


def frame(keys: bytes = b"", cols: int = 0, rows: int = 0) -> bytes:
    return FRAME.pack(cols, rows, len(keys)) + keys


def feed(terminal: int) -> None:
    # Not sys.stdin: a thread that holds its lock would abort the interpreter's exit.
    with contextlib.suppress(OSError), open(0, "rb", closefd=False) as source:
        while len(header := source.read(FRAME.size)) == FRAME.size:
            cols, rows, length = FRAME.unpack(header)
            if cols:
                termios.tcsetwinsize(terminal, (rows, cols))
            keys = source.read(length)
            while keys:
                keys = keys[os.write(terminal, keys) :]


def main() -> int:
    cols, rows, *argv = sys.argv[1:]
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (int(rows), int(cols)))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
            signal.signal(number, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    threading.Thread(target=feed, args=(terminal,), daemon=True).start()
    with contextlib.suppress(OSError):  # A terminal that nobody has open any more reads as an error.
        while data := os.read(terminal, READ_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
