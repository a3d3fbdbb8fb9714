"""What a user's unit needs from the host to get through a reboot, and only root can set."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from roost_server.deploy.settings import AcmeSettings
from roost_server.deploy.systemd import Systemd
from roost_server.deploy.unit import STOP_SECONDS
from roost_server.http.settings import GatewaySettings, split_address
from roost_server.settings import Settings
from roost_vm.errors import RoostError

ETC = Path("/etc")
PORT_SETTING = "net.ipv4.ip_unprivileged_port_start"
FIRST_OPEN_PORT = 1024
# Files are read in the order of their names, and the last wins. Ubuntu's five seconds are in timeout.conf.
FILE_NAME = "zz-roost.conf"
UNIT_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800}


class Lack(NamedTuple):
    harm: str
    script: str
    """What mends it, when root runs it."""

    def __str__(self) -> str:
        return f"{self.harm} Run: sudo sh -c {shlex.quote(self.script)}"


def lacks(settings: Settings) -> list[Lack]:
    return [lack for lack in (time_to_stop(), _low_port(settings)) if lack]


def time_to_stop() -> Lack | None:
    """At a reboot, systemd gives all of a user's units together the time that it gives their manager."""
    manager = f"user@{os.geteuid()}.service"
    span = Systemd(system=True).control("show", manager, "--property=TimeoutStopUSec", "--value").strip()
    seconds = sum(float(count) * UNIT_SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(us|ms|min|[shdw])", span))
    if span == "infinity" or seconds >= STOP_SECONDS:
        return None
    write = _write(ETC / f"systemd/system/{manager}.d", "[Service]", f"TimeoutStopSec={STOP_SECONDS + 30}")
    harm = f"A reboot would give roost only {span} to save its machines, and then kill them."
    return Lack(harm, f"{write} && systemctl daemon-reload")


def _low_port(settings: Settings) -> Lack | None:
    gateway = settings.section(GatewaySettings)
    host, port = split_address("listen", gateway.listen)
    if gateway.domain and not gateway.tls_cert:
        port = min(port or FIRST_OPEN_PORT, settings.section(AcmeSettings).address(host)[1] or FIRST_OPEN_PORT)
    if not 0 < port < _first_open_port_at_boot():
        return None
    return Lack(
        f"After a reboot only root could listen on port {port}. This opens the ports from there up to every user; "
        "a unit that root installs does without that.",
        f"{_write(ETC / 'sysctl.d', f'{PORT_SETTING}={port}')} && sysctl -qw {PORT_SETTING}={port}",
    )


def _first_open_port_at_boot() -> int:
    text = "\n".join(path.read_text() for path in sorted(ETC.glob("sysctl.d/*.conf")) if os.access(path, os.R_OK))
    return int([FIRST_OPEN_PORT, *re.findall(rf"^\s*-?{PORT_SETTING}\s*=\s*(\d+)", text, re.MULTILINE)][-1])


def _write(folder: Path, *lines: str) -> str:
    words = " ".join(f'"{line}"' for line in lines)
    return f'umask 022 && mkdir -p {folder} && printf "%s\\n" {words} > {folder / FILE_NAME}'


def supply(lack: Lack) -> None:
    """sudo asks for the password on the terminal."""
    if subprocess.run(["env", "sudo", "sh", "-c", lack.script]).returncode != 0:
        raise RoostError(f"The unit is not installed, since sudo failed. {lack}")
