"""What a terminal remembers of its viewers."""

from types import SimpleNamespace

from roost_vm.guest.terminals.inflow import REMEMBERED_VIEWERS, Inflow
from roost_vm.guest.terminals.outflow import OutputLog
from roost_vm.guest.terminals.viewer import Viewer
from roost_vm.link.messages.terminals import OpenViewer


async def test_read_only_visitors_cannot_make_it_forget_what_the_owner_typed():
    inflow = Inflow()
    terminal = SimpleNamespace(
        inflow=inflow, incarnation=1, emulator=None, log=OutputLog(), name="main", title="", bells=0
    )
    assert inflow.accept(inflow.typist("owner"), 0, b"make deploy\r")
    for number in range(REMEMBERED_VIEWERS + 1):
        Viewer(terminal, OpenViewer(viewer=f"visitor{number}", name=None, cols=80, rows=24, read_only=True), None)
    assert not inflow.accept(inflow.typist("owner"), 0, b"make deploy\r")
