"""A terminal's input: each viewer's bytes once and in order, queued until the program reads them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

MAX_QUEUED_BYTES = 4 * 1024 * 1024
MAX_QUEUED_REPLY_BYTES = 16 * 1024
REMEMBERED_VIEWERS = 4096


@dataclass
class Typist:
    """How far one source's input has come."""

    accepted: int = 0
    written: int = 0


class Inflow:
    def __init__(self) -> None:
        self.queued = 0
        self._queue: deque[tuple[Typist, memoryview]] = deque()
        self._typists: dict[str, Typist] = {}
        self._replies = Typist()

    @property
    def is_full(self) -> bool:
        return self.queued >= MAX_QUEUED_BYTES

    def typist(self, viewer: str) -> Typist:
        """The same for each attachment of a viewer, until thousands of others have come since."""
        typist = self._typists[viewer] = self._typists.pop(viewer, Typist())
        if len(self._typists) > REMEMBERED_VIEWERS:
            del self._typists[next(iter(self._typists))]
        return typist

    def accept(self, typist: Typist, seq: int, data: bytes) -> bool:
        """Queue what is new in `data`, if anything. After a gap nothing is: the viewer will send it all again."""
        if not seq <= typist.accepted < seq + len(data):
            return False
        fresh = memoryview(data)[typist.accepted - seq :]
        self._queue.append((typist, fresh))
        typist.accepted += len(fresh)
        self.queued += len(fresh)
        return True

    def reply(self, answer: bytes) -> None:
        """Queue the answer to a query, unless the program has long stopped reading its answers."""
        if self._replies.accepted - self._replies.written < MAX_QUEUED_REPLY_BYTES:
            self.accept(self._replies, self._replies.accepted, answer)

    def drain(self, write: Callable[[memoryview], int]) -> None:
        """Hand the queue to `write`, which says how much it took, until it takes less than it is given."""
        while self._queue:
            typist, data = self._queue.popleft()
            count = write(data)
            typist.written += count
            self.queued -= count
            if count < len(data):
                self._queue.appendleft((typist, data[count:]))
                return
