"""Leads a machine's connections to the host's egress proxy."""

from roost_vm.guest.capture import listeners
from roost_vm.guest.capture.provisions import Provisioner
from roost_vm.guest.capture.trust import Trust
from roost_vm.guest.guest import Guest
from roost_vm.link.messages.egress import OfferAuthorities, Provision


async def install(guest: Guest) -> None:
    """Capture every name and port, so that programs need no proxy settings."""
    any_port = await listeners.listen(guest)
    guest.services.stream(Provision, Provisioner(guest, any_port).serve)
    guest.services.stream(OfferAuthorities, Trust(guest).serve)
