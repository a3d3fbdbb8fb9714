"""Text that is still arriving, kept so that whoever looks in mid-reply sees all of it."""

from dataclasses import dataclass

from roost_vm.link.messages.agent_events import Delta

MAX_CHARS = {"text": 400_000, "thinking": 100_000, "output": 32_000}
"""Past this, a buffer starts again from its last half."""


@dataclass
class _Buffer:
    call_id: str | None
    text: str = ""
    units: int = 0


class LiveText:
    """Of one conversation."""

    def __init__(self) -> None:
        self._buffers: dict[str, _Buffer] = {}

    def add(self, delta: Delta) -> Delta:
        """Return the delta that brings a client's copy up to date."""
        buffer, text, limit = self._buffers.get(delta.kind), delta.text, MAX_CHARS[delta.kind]
        if buffer and buffer.call_id != delta.call_id:
            buffer = None
        before = buffer.text if buffer else ""
        if len(before) + len(text) > limit:
            buffer, text = None, (before + text)[-limit // 2 :]
        buffer = self._buffers[delta.kind] = buffer or _Buffer(delta.call_id)
        offset = buffer.units
        buffer.text += text
        buffer.units += utf16_length(text)
        return Delta(delta.kind, text, offset, delta.call_id)

    def text(self, kind: str) -> str:
        return buffer.text if (buffer := self._buffers.get(kind)) else ""

    def whole(self) -> list[Delta]:
        return [
            Delta(kind, buffer.text, 0, buffer.call_id)
            for kind in ("thinking", "text", "output")
            if (buffer := self._buffers.get(kind))
        ]


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
