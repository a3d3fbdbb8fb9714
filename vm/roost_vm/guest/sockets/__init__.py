"""Passes requests for sockets to a helper process that runs as the user, in the user's file system and network."""

from roost_vm.guest.guest import Guest
from roost_vm.guest.helpers import Helper
from roost_vm.link.messages.sockets import Accept, ConnectSocket, Listen


def install(guest: Guest) -> None:
    helper = Helper(guest, f"{__name__}.helper", "socket helper")
    for kind in (Accept, ConnectSocket, Listen):
        guest.services.stream(kind, helper.serve)
