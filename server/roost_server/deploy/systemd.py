"""Talking to systemd: managing roost's unit, and telling systemd that the server is ready."""

import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path

from roost_vm.errors import RoostError

UNIT = "roost.service"
SYSTEM_UNITS = Path("/etc/systemd/system")
LOG_LINES = 10


def take_notify_address() -> str | None:
    """Set when this process runs in a systemd unit. Programs that it starts must not inherit it."""
    return os.environ.pop("NOTIFY_SOCKET", None)


def notify_ready(address: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
        handle.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)


def host_is_stopping() -> bool:
    """Whether the unit is being stopped for a reboot or a power-off."""
    return _run("systemctl", "is-system-running").stdout.strip() == "stopping"


class Systemd:
    """The system's instance for root, and the user's own for anyone else."""

    def __init__(self, system: bool) -> None:
        if not shutil.which("systemctl"):
            raise RoostError("This host has no systemd. Have its own init run `roost up`, or use the container.")
        self.system = system
        self._scope = [] if system else ["--user"]
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.unit_file = (SYSTEM_UNITS if system else config / "systemd/user") / UNIT

    @property
    def log_command(self) -> list[str]:
        return ["journalctl", *self._scope, "-u", "roost"]

    def version(self) -> int:
        return int(self.control("--version").split()[1])

    def is_active(self) -> bool:
        return _run("systemctl", *self._scope, "is-active", UNIT).returncode == 0

    def control(self, *arguments: str) -> str:
        done = _run("systemctl", *self._scope, *arguments)
        if done.returncode != 0:
            raise RoostError(f"`{' '.join(done.args)}` failed: {' '.join(done.stderr.split())}")
        return done.stdout

    def last_words(self) -> str:
        return _run(*self.log_command, "--no-pager", "--output=cat", f"--lines={LOG_LINES}").stdout.strip()

    def linger(self) -> None:
        """Without this, a user's units end at logout and do not start at boot."""
        user = getpass.getuser()
        if _run("loginctl", "show-user", user, "--property=Linger", "--value").stdout.strip() == "yes":
            return
        if _run("loginctl", "--no-ask-password", "enable-linger", user).returncode != 0:
            raise RoostError(
                f"The unit would end when you log out. Run `sudo loginctl enable-linger {user}`, then try again."
            )


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))
