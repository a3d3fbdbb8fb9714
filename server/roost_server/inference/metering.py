"""Counts the tokens in a response as its bytes pass, without I/O."""

import math

import msgspec

from roost_server.inference.formats import MESSAGES, Format
from roost_server.inference.readings import Reading, Usage

CHARACTERS_PER_TOKEN = 4
"""For estimates, which are used only where the provider's own count is missing."""
CACHE_READS_PER_TOKEN = 10
MAX_LINE_BYTES = 1024 * 1024
MAX_DOCUMENT_BYTES = 4 * 1024 * 1024
MAX_MODEL_CHARACTERS = 100
_FRAMING = (b"event:", b"id:", b"retry:", b":")
_UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


class Tokens(msgspec.Struct, frozen=True):
    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0

    @property
    def cost(self) -> int:
        """What these count for against a budget."""
        return self.input + self.output + self.cache_write + self.cache_read // CACHE_READS_PER_TOKEN


class Meter:
    """Reads one response: a stream of events, or one JSON document. Nothing that it is fed makes it raise."""

    def __init__(
        self, model: str, input_characters: int, *, streamed: bool, max_tokens: int = 0, wire: Format = MESSAGES
    ) -> None:
        """A document that never came whole counts as `max_tokens`, since nothing shows how much was written."""
        self.model = _printable(model)
        self._wire = wire
        self._streamed = streamed
        self._max_tokens = max_tokens
        self._input_characters = input_characters
        self._output_characters = 0
        self._usage = Usage()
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
            elif not line.startswith(_FRAMING):
                self._note_unread(len(line))
        if rest:
            self._keep(rest, MAX_LINE_BYTES)

    def finish(self) -> Tokens:
        """The provider's counts, with estimates for those that never came."""
        if self._streamed:
            self.feed(b"\n")
        else:
            try:
                self._take(self._wire.read_document(bytes(self._pending)))
            except _UNREADABLE:
                self._usage.output_tokens = self._max_tokens
        usage = self._usage
        if not (usage.input_tokens or usage.cache_read_input_tokens or usage.cache_creation_input_tokens):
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
            if self._streamed:
                self._note_unread(len(self._pending) + len(data))
            self._pending.clear()
        else:
            self._pending += data

    def _read_event(self, data: bytes) -> None:
        try:
            reading = self._wire.read_event(data)
        except _UNREADABLE:
            reading = None
        if reading:
            self._take(reading)
        elif data.strip() != b"[DONE]":
            self._note_unread(len(data))

    def _note_unread(self, size: int) -> None:
        """Until a count shows that the stream is in the expected format, whatever cannot be read may be output."""
        if self._usage.input_tokens is None:
            self._output_characters += size

    def _take(self, reading: Reading) -> None:
        self._output_characters += reading.characters
        if reading.model and reading.model != self.model:
            self.model = _printable(reading.model)
        if usage := reading.usage:
            # Counts are cumulative, so each replaces the one before.
            for field in usage.__struct_fields__:
                if (value := getattr(usage, field)) is not None:
                    setattr(self._usage, field, value)
            self._counted = self._counted or (reading.final and usage.output_tokens is not None)


def _estimate(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


def _printable(model: str) -> str:
    return "".join(filter(str.isprintable, model[:MAX_MODEL_CHARACTERS]))
