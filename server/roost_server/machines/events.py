"""What the feed says about machines."""

from roost_server.http.feed import FeedEvent
from roost_server.machines.shapes import MachineView


class MachineChanged(FeedEvent, tag="machine.changed"):
    machine: MachineView


class MachineRemoved(FeedEvent, tag="machine.removed"):
    id: str
