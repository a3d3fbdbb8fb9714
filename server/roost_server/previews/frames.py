"""Follows the frames in one direction of a WebSocket, without holding their content, and without I/O."""

from typing import NamedTuple

PING = b"\x89\x00"
PROTOCOL_ERROR = b"\x88\x02\x03\xea"
"""A close with the code 1002."""
CLOSE_OPCODE = 8
LENGTH_BYTES = {126: 2, 127: 8}
MASK_BYTES = 4


class Frame(NamedTuple):
    opcode: int
    masked: bool
    length: int


class Frames:
    def __init__(self) -> None:
        self._head = b""
        self._content_left = 0

    @property
    def between(self) -> bool:
        """Whether another frame may be put in after what has been fed."""
        return not (self._head or self._content_left)

    def feed(self, data: bytes) -> list[Frame]:
        """Return the frames whose heads end in `data`."""
        data, at, frames = self._head + data, self._content_left, []
        while at + 2 <= len(data):
            masked, length = data[at + 1] >= 128, data[at + 1] % 128
            length_end = at + 2 + LENGTH_BYTES.get(length, 0)
            if (head_end := length_end + MASK_BYTES * masked) > len(data):
                break
            if length in LENGTH_BYTES:
                length = int.from_bytes(data[at + 2 : length_end])
            frames.append(Frame(data[at] % 16, masked, length))
            at = head_end + length
        self._head, self._content_left = data[at:], max(0, at - len(data))
        return frames
