"""A viewer's input, kept until its terminal has it."""

from roost_vm.link.messages.terminals import INPUT_WINDOW_BYTES, MAX_INPUT_FRAME_BYTES, Attached, Input

LONG_OUTAGE_SECONDS = 30
"""Input that has waited this long for a connection would run at a moment that nobody expects."""


class PendingInput:
    def __init__(self) -> None:
        self.incarnation: int | None = None
        """What the input is meant for. None is whichever terminal comes first."""
        self.in_doubt = False
        """Whether the input last withheld had gone out to a terminal that can no longer say if it arrived."""
        self._kept = bytearray()
        self._acked = 0
        self._sent = 0
        self._attached = False
        self._lost_at: float | None = None
        self._long_outage = False

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, data: bytes) -> None:
        self._kept += data

    def take(self) -> Input | None:
        """The next frame that the window allows."""
        start = self._sent - self._acked
        end = min(len(self._kept), start + MAX_INPUT_FRAME_BYTES, INPUT_WINDOW_BYTES)
        if not self._attached or self.incarnation is None or start >= end:
            return None
        frame = Input(self.incarnation, self._sent, bytes(self._kept[start:end]))
        self._sent += len(frame.data)
        return frame

    def acked(self, seq: int) -> None:
        if seq > self._acked:
            del self._kept[: seq - self._acked]
            self._acked, self._sent = seq, max(seq, self._sent)

    def connection_lost(self, since: float) -> None:
        self._attached = False
        self._lost_at = since if self._lost_at is None else self._lost_at

    def connected(self, now: float) -> None:
        """The time that a machine then takes to wake is no outage."""
        self._long_outage |= self._lost_at is not None and now - self._lost_at >= LONG_OUTAGE_SECONDS
        self._lost_at = None

    def attached(self, message: Attached) -> bytes:
        """Start again from what the terminal has. Return the input that must never be sent."""
        same = self.incarnation in (None, message.incarnation)
        if same:
            self.acked(message.seq)
        withheld, self.in_doubt = b"", not same and self._sent > self._acked
        if self._long_outage or not same:
            withheld, self._kept = bytes(self._kept), bytearray()
        self.incarnation, self._acked, self._sent = message.incarnation, message.seq, message.seq
        self._attached, self._long_outage = True, False
        return withheld
