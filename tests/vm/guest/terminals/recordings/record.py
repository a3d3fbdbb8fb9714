"""Makes the recordings beside this file: `python record.py`, with bubblewrap, vim, tmux, less and top installed.

Each is all that a shell printed at 80x24 while keys were typed. They run in a namespace of their own, on files made
here, so they show nothing of the machine that made them.
"""

import fcntl
import os
import pty
import select
import struct
import tempfile
import termios
from pathlib import Path

QUIET_SECONDS = 0.4
CODE = "".join(
    f'def step_{n}(value):\n    """Add {n} to the value{", and say so at some length" * (n % 5)}."""\n'
    f"    return value + {n}  # 数 {n}\n\n"
    for n in range(60)
)
TEXT = (
    "wide: 日本語のテキスト、한국어, ｆｕｌｌ\n"  # noqa: RUF001
    "combining: e\u0301 a\u0308\u0323 n\u0303 Z\u0351\u036b\u0343 ที่นี่ हिन्दी\n"
    "emoji: 😀 🎉 ❤\ufe0f 👍🏽 👨\u200d👩\u200d👧 🇯🇵 1\ufe0f\u20e3 end\n"
    + "".join("x" * pad + "漢字" * 24 + "😀e\u0301\n" for pad in range(28, 36))
    + "\x1b[1;4;38;2;255;128;0m太字\x1b[m \x1b[42m緑\x1b[K\x1b[m\n"
    "\x1b]8;;https://example.org/\x1b\\リンク link\x1b]8;;\x1b\\\ttab\n"
)
KEYS = {
    "vim": [
        *("seq 40\r", "vim -u NONE -i NONE -N -c 'syntax on' -c 'set nu ls=2 mouse=a hls cul' code.py\r"),
        *("\x06", "\x05\x05\x05", "/value\r", "ohello 世界\x1b", ":vsplit\r", "\x04", "Vjjj", "d", ":split text\r"),
        *("\x19\x19", ":colorscheme blue\r", "G", ":qa!\r", "echo done\r"),
    ],
    "tmux": [
        *("ls --color\r", "tmux -u -f tmux.conf new sh\r", "seq 50\r", "\x02%", "head -3 code.py\r", '\x02"'),
        *("seq 100\r", "\x02[", "\x1b[5~", "q", "\x02c", "cat code.py\r", "\x02p", "\x02z", "tmux kill-server\r"),
    ],
    "less": [
        *("less -N code.py\r", " ", "jjj", "kk", "/return\r", "G", "b", "q"),
        *("less -RX text code.py\r", ":n\r", " ", "kkk", "q"),
    ],
    "top": ["sleep 100 &\r", "top -d 1\r", "z", "x", "b", "l", "m", "t", "V", "q", "echo done\r"],
    "unicode": ["cat text\r", "cat text text\r", "echo 漢字 é 😀" + " 日本語" * 12, "\x1b[D" * 9, "挿入", "\r"],
}
JAIL = (
    "bwrap --unshare-all --hostname roost --uid 0 --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin"
    " --symlink usr/lib /lib --symlink usr/lib64 /lib64 --ro-bind /etc/alternatives /etc/alternatives"
    " --proc /proc --dev /dev --tmpfs /tmp --chdir /home --bind"
)
ENVIRONMENT = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "HOME": "/home", "PATH": "/usr/bin", "PS1": "$ "}


def record(keys, home):
    pid, fd = pty.fork()
    if not pid:
        os.execvpe("bwrap", [*JAIL.split(), home, "/home", "bash", "--norc"], ENVIRONMENT)
    fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    output = b""
    for key in ["", *keys]:
        os.write(fd, key.encode())
        while select.select([fd], [], [], QUIET_SECONDS)[0]:
            output += os.read(fd, 65536)
    os.close(fd)
    os.waitpid(pid, 0)
    return output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"code.py": CODE, "text": TEXT, "tmux.conf": "set -g mouse on\n"}.items():
            Path(folder, name).write_text(content)
        for name, keys in KEYS.items():
            Path(__file__).with_name(f"{name}.vt").write_bytes(record(keys, folder))
