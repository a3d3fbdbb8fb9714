"""The terminal protocol's messages, apart from what carries them."""

import asyncio
from typing import Protocol

from roost_vm.link.messages.terminals import Control

Item = Control | bytes
"""A message, or a binary frame."""

QUEUED_ITEMS = 16


class Channel(Protocol):
    async def send(self, item: Item) -> None:
        """Wait while the other end is behind. Several tasks may send."""

    async def receive(self) -> Item | None:
        """None at the end."""


class ViewerChannel(Channel, Protocol):
    """The gateway's end."""

    def offer(self, frame: bytes) -> bool:
        """Send a binary frame only if that takes no waiting, and say whether it went."""


class LocalChannel:
    """One end of a channel within this process."""

    def __init__(self, inbox: asyncio.Queue[Item], outbox: asyncio.Queue[Item]) -> None:
        self.receive = inbox.get
        self.send = outbox.put
        self._outbox = outbox

    def offer(self, frame: bytes) -> bool:
        if self._outbox.full():
            return False
        self._outbox.put_nowait(frame)
        return True


def local_channels() -> tuple[LocalChannel, LocalChannel]:
    one, other = asyncio.Queue[Item](QUEUED_ITEMS), asyncio.Queue[Item](QUEUED_ITEMS)
    return LocalChannel(one, other), LocalChannel(other, one)
