"""Counts the tokens in a Messages response as its bytes pass, without I/O."""

import math
from typing import Annotated

import msgspec

CHARACTERS_PER_TOKEN = 4
"""For estimates, which are used only where the provider's own count is missing."""
CACHE_READS_PER_TOKEN = 10
MAX_LINE_BYTES = 1024 * 1024
MAX_DOCUMENT_BYTES = 4 * 1024 * 1024
MAX_MODEL_CHARACTERS = 100

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)] | None


class Tokens(msgspec.Struct, frozen=True):
    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0

    @property
    def cost(self) -> int:
        """What these count for against a budget."""
        return self.input + self.output + self.cache_write + self.cache_read // CACHE_READS_PER_TOKEN


class _Usage(msgspec.Struct):
    type: str | None = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    iterations: "list[_Usage] | None" = None


class _Message(msgspec.Struct):
    model: str | None = None
    usage: _Usage | None = None


class _Delta(msgspec.Struct):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None


class _Event(msgspec.Struct):
    type: str = ""
    message: _Message | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


class Meter:
    """Reads one response: a stream of events, or one JSON document. Nothing that it is fed makes it raise."""

    def __init__(self, model: str, input_characters: int, *, streamed: bool, max_tokens: int = 0) -> None:
        """A document that never came whole counts as `max_tokens`, since nothing shows how much was written."""
        self.model = _printable(model)
        self._streamed = streamed
        self._max_tokens = max_tokens
        self._input_characters = input_characters
        self._output_characters = 0
        self._usage = _Usage()
        self._counted = False
        self._pending = bytearray()
        self._overflowed = False

    def feed(self, data: bytes) -> None:
        if not self._streamed:
            self._output_characters += len(data)
            self._keep(data, MAX_DOCUMENT_BYTES)
            return
        *lines, rest = data.replace(b"\r", b"\n").split(b"\n")
        if lines and (self._pending or self._overflowed):
            self._keep(lines[0], MAX_LINE_BYTES)
            lines[0] = bytes(self._pending)
            self._pending.clear()
            self._overflowed = False
        for line in lines:
            if line.startswith(b"data:"):
                self._read_event(line[5:])
        if rest:
            self._keep(rest, MAX_LINE_BYTES)

    def finish(self) -> Tokens:
        """The provider's counts, with estimates for those that never came."""
        if self._streamed:
            self.feed(b"\n")
        else:
            try:
                self._read_message(msgspec.json.decode(self._pending, type=_Message))
                self._counted = self._usage.output_tokens is not None
            except _UNREADABLE:
                self._usage.output_tokens = self._max_tokens
        usage = self._usage
        if usage.input_tokens is None:
            usage.input_tokens = _estimate(self._input_characters)
        if not (self._counted and usage.output_tokens):
            usage.output_tokens = max(usage.output_tokens or 0, _estimate(self._output_characters))
        # The totals leave out work that the provider did on the side.
        parts = [usage, *(each for each in usage.iterations or () if each.type in ("compaction", "advisor_message"))]
        return Tokens(
            input=sum(part.input_tokens or 0 for part in parts),
            output=sum(part.output_tokens or 0 for part in parts),
            cache_write=sum(part.cache_creation_input_tokens or 0 for part in parts),
            cache_read=sum(part.cache_read_input_tokens or 0 for part in parts),
        )

    def _keep(self, data: bytes, limit: int) -> None:
        self._overflowed = self._overflowed or len(self._pending) + len(data) > limit
        if self._overflowed:
            self._pending.clear()
        else:
            self._pending += data

    def _read_event(self, data: bytes) -> None:
        try:
            event = _decode_event(data)
        except _UNREADABLE:
            event = _Event()
        if not event.type and self._usage.input_tokens is None:  # A stream in another format.
            self._output_characters += len(data)
        elif event.type == "content_block_delta" and (delta := event.delta):
            self._output_characters += len(delta.text or delta.thinking or delta.partial_json or "")
        elif event.type == "message_start" and event.message:
            self._read_message(event.message)
        elif event.type == "message_delta" and event.usage:
            self._update(event.usage)
            self._counted = self._counted or event.usage.output_tokens is not None

    def _read_message(self, message: _Message) -> None:
        if message.model:
            self.model = _printable(message.model)
        if message.usage:
            self._update(message.usage)

    def _update(self, usage: _Usage) -> None:
        """Counts are cumulative, so each replaces the one before."""
        for field in usage.__struct_fields__:
            if (value := getattr(usage, field)) is not None:
                setattr(self._usage, field, value)


def _estimate(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


def _printable(model: str) -> str:
    return "".join(filter(str.isprintable, model[:MAX_MODEL_CHARACTERS]))
