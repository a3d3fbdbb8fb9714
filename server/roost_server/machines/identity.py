"""Replaces the machine id and the SSH host keys that came on a disk from its source or from a profile's image."""

from roost_server.machines.commands.running import run
from roost_server.machines.machine import Machine
from roost_vm.link import Link
from roost_vm.link.messages.core import Exec

# The disk says whose it is, so a rollback to a checkpoint from before the fork's first boot is covered too.
RENEW = r"""
set -e
[ "$(cat /etc/roost-machine 2>/dev/null)" != "$1" ] || exit 0
fresh=$(tr -d - < /proc/sys/kernel/random/uuid)
for file in /etc/machine-id /var/lib/dbus/machine-id; do
    if [ -s "$file" ]; then echo "$fresh" > "$file"; fi
done
rm -f /var/lib/systemd/random-seed /var/lib/docker/engine-id
if ls /etc/ssh/ssh_host_*key >/dev/null 2>&1; then
    rm /etc/ssh/ssh_host_*key*
    if command -v ssh-keygen >/dev/null; then ssh-keygen -A; fi
    if [ -d /run/systemd/system ]; then systemctl try-restart --no-block ssh || true; fi
fi
echo "$1" > /etc/roost-machine
sync --file-system /etc
"""
FAILED = (
    "This machine may share /etc/machine-id and SSH host keys with another, since sudo could not replace them. "
    "Mend sudo, and restart the machine."
)


async def make_distinct(machine: Machine, link: Link, cold: bool) -> None:
    """A sandbox has no /etc of its own, and so neither."""
    renewal = Exec(["sudo", "--non-interactive", "sh", "-c", RENEW, "sh", machine.id], cwd="/")
    is_copy = machine.record.row.forked_from or machine.record.row.profile
    if cold and is_copy and machine.abilities.sudo and (await run(link, renewal)).status:
        machine.tell(FAILED)
