"""Passes file requests to a helper process that runs as the user, so that init never opens a path the user controls."""

from roost_vm.guest.guest import Guest
from roost_vm.guest.helpers import Helper
from roost_vm.link.messages.files import (
    FindFile,
    ListFolder,
    MakeFolder,
    MakeLink,
    MoveFile,
    ReadFile,
    RemoveFile,
    SetTimes,
    WriteFile,
)


def install(guest: Guest) -> None:
    helper = Helper(guest, f"{__name__}.helper", "file helper")
    for kind in (FindFile, ListFolder, MakeFolder, MakeLink, MoveFile, ReadFile, RemoveFile, SetTimes, WriteFile):
        guest.services.stream(kind, helper.serve)
