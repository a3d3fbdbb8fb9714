"""The text of roost's systemd unit and of its environment file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from roost_vm.drivers.sandbox.cgroups import CONTROLLERS, SERVER_LEAF
from roost_vm.errors import RoostError

MARK = "# Written by `roost service install`, which replaces it. Make changes with `systemctl edit roost`."
STOP_SECONDS = 300
SUBGROUP_VERSION = 254  # The first systemd with DelegateSubgroup.
KEPT_VARIABLES = (
    *("PATH", "ANTHROPIC_API_KEY", "ANTHROPIC_WORKSPACE_ID", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
)
KEPT_PREFIXES = ("ROOST_", "AWS_", "E2B_", "PIP_")
CLIENT_VARIABLES = ("ROOST_URL", "ROOST_TOKEN")
TAKE_CONTROLLERS_BACK = (
    "exec 2>/dev/null; own=$(sed -n s/^0:://p /proc/self/cgroup); "
    f"echo -{' -'.join(CONTROLLERS)} > /sys/fs/cgroup${{own%/.control}}/cgroup.subtree_control"
)

TEMPLATE = """\
{mark}
[Unit]
Description=roost
{after}StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={command}
WorkingDirectory={folder}
EnvironmentFile={environment_file}
Restart=always
RestartSec=5
# The first start may build the machines' image, and a stop saves the machines that are awake.
TimeoutStartSec=30min
TimeoutStopSec={stop_seconds}
# Sandboxes outlive a stop of the server, and all machines a crash. The next server finds them again.
KillMode=process
OOMPolicy=continue
TasksMax=infinity
# Each sandbox gets a cgroup beneath the unit's. No process can start in one that hands its controllers down.
Delegate=yes
{room_to_restart}

[Install]
WantedBy={target}
"""


def unit_text(command: Sequence[str], folder: Path, environment_file: Path, *, system: bool, version: int) -> str:
    """`version` is systemd's. `folder` is where relative paths in the settings start from."""
    return TEMPLATE.format(
        mark=MARK,
        stop_seconds=STOP_SECONDS,
        after="Wants=network-online.target\nAfter=network-online.target tailscaled.service\n" if system else "",
        command=" ".join([_word(command[0], expanded=False), *map(_word, command[1:])]),
        folder=f"-{_one_line(folder)}",
        environment_file=_one_line(environment_file),
        room_to_restart=(
            f"DelegateSubgroup={SERVER_LEAF}"
            if version >= SUBGROUP_VERSION
            else f"ExecStopPost=-/bin/sh -c {_word(TAKE_CONTROLLERS_BACK)}"
        ),
        target="multi-user.target" if system else "default.target",
    )


def environment_text(environment: Mapping[str, str]) -> str:
    """The variables that bear on the server. They can hold secrets, so they stay out of the unit, which is public."""
    kept = [name for name in environment if name in KEPT_VARIABLES or name.startswith(KEPT_PREFIXES)]
    escapes = str.maketrans({char: f"\\{char}" for char in '\\"$`'})
    return "".join(
        f'{name}="{environment[name].translate(escapes)}"\n' for name in sorted(kept) if name not in CLIENT_VARIABLES
    )


def _one_line(value: object) -> str:
    if not str(value).isprintable():
        raise RoostError(f"A systemd unit cannot hold {str(value)!r}, which has a control character.")
    return str(value).replace("%", "%%")


def _word(text: str, *, expanded: bool = True) -> str:
    """systemd expands `$` in every word of a command but the first."""
    escaped = _one_line(text).replace("\\", "\\\\").replace('"', '\\"')
    return '"' + (escaped.replace("$", "$$") if expanded else escaped) + '"'
