"""Leads a machine's connections to the host's egress proxy."""

from roost_vm.guest.capture import forward_proxy, listeners
from roost_vm.guest.capture.provisions import Provisioner
from roost_vm.guest.guest import Guest
from roost_vm.link.messages.egress import Provision


async def install(guest: Guest) -> None:
    """Capture every name and port 443, so that programs need no proxy settings."""
    guest.services.stream(Provision, Provisioner(guest, owns_system=True).serve)
    await listeners.listen(guest)


async def install_as_proxy(guest: Guest) -> None:
    """For a guest that is an ordinary process: everything is set by variables, and the system is left as it is."""
    guest.services.stream(Provision, Provisioner(guest, owns_system=False).serve)
    await forward_proxy.listen(guest)
