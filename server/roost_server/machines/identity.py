"""Makes a disk from a fork's source or a profile's image distinct: its id, its SSH host keys, and what Docker runs."""

from roost_server.machines.commands.running import run
from roost_server.machines.machine import Machine
from roost_vm.image.profile import DEFAULT, Profiles
from roost_vm.link import Link
from roost_vm.link.messages.core import Exec

# The disk says whose it is, so a rollback to a checkpoint from before the fork's first boot is covered too.
# Docker applies a restart policy only to a container that it has started before.
RENEW = r"""
set -e
if [ "$(cat /etc/roost-machine 2>/dev/null)" != "$1" ]; then
    if [ "$(cat /proc/1/comm)" = systemd ]; then touch /run/roost-old-identity; fi
    fresh=$(tr -d - < /proc/sys/kernel/random/uuid)
    for file in /etc/machine-id /var/lib/dbus/machine-id; do
        if [ -s "$file" ]; then echo "$fresh" > "$file"; fi
    done
    rm -f /var/lib/systemd/random-seed /var/lib/docker/engine-id
    for file in /var/lib/docker/containers/*/config.v2.json; do
        if [ -n "$2" ] && [ -f "$file" ]; then sed -i 's/\("HasBeenStartedBefore":\)true/\1false/' "$file"; fi
    done
    if ls /etc/ssh/ssh_host_*key >/dev/null 2>&1; then
        rm /etc/ssh/ssh_host_*key*
        if command -v ssh-keygen >/dev/null; then ssh-keygen -A >&2; fi
    fi
    echo "$1" > /etc/roost-machine
    sync --file-system /etc
fi
if [ -e /run/roost-old-identity ]; then echo again; fi
"""
FAILED = (
    "This machine may share /etc/machine-id and SSH host keys with another, since sudo could not replace them. "
    "Mend sudo, and restart the machine."
)


async def make_distinct(machine: Machine, link: Link, profiles: Profiles) -> bool:
    """Return whether it must boot again, since systemd and its units have read the old ones, and never look twice."""
    source = machine.record.row.forked_from or ""
    is_copy = source or profiles.folder(machine.record.row.profile or DEFAULT)
    if not (is_copy and machine.abilities.sudo):  # A sandbox has no /etc of its own, and so neither.
        return False
    done = await run(link, Exec(["sudo", "--non-interactive", "sh", "-c", RENEW, "sh", machine.id, source], cwd="/"))
    if done.status:
        machine.tell(FAILED)
    return done.stdout == b"again\n"
