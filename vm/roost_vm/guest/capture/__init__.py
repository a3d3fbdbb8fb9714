"""Leads every name and port 443 to the host, so that programs need no proxy settings."""

from roost_vm.guest.capture.listeners import listen
from roost_vm.guest.capture.provisions import Provisioner
from roost_vm.guest.guest import Guest
from roost_vm.link.messages.egress import Provision


async def install(guest: Guest) -> None:
    guest.services.stream(Provision, Provisioner(guest).serve)
    await listen(guest)
