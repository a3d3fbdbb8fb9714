"""One stream of a link: bytes both ways, or records, or typed messages."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol, Self, TypeVar, overload

import msgspec

from roost_vm.errors import RoostError, TooLargeError, UnavailableError
from roost_vm.link.frames import Frame, Kind, ProtocolError
from roost_vm.link.pipe import SHORTCUT_BYTES, Pipe
from roost_vm.link.session import Session

MAX_RECORD_BYTES = 4 * 1024 * 1024
T = TypeVar("T")

Taker = Callable[[bytes], bool]
"""Deals with a record at once, or returns False."""


class LinkLostError(UnavailableError):
    """The link ended, as it does at every sleep, or the other end closed the stream before a write."""

    code = "link_lost"


class Carrier(Protocol):
    """What a stream needs of its link."""

    session: Session
    pipe: Pipe

    def transmit(self, frame: Frame | None) -> None: ...

    async def drain(self) -> None: ...

    def forget(self, stream: "Stream") -> None: ...


class Stream:
    """One task may read at a time. Several may write: each `write` or `send` arrives whole.

    What the other end wrote before it closed or failed can still be read; then comes the end, or its error.
    A write that is cancelled half way resets the stream, since what followed could not be understood.
    """

    def __init__(self, carrier: Carrier, stream_id: int) -> None:
        self.id = stream_id
        self._carrier = carrier
        self._received = bytearray()
        self._record = bytearray()
        self._shortcut: Taker | None = None
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._closed = asyncio.Event()
        self._writing = asyncio.Lock()
        self._peer_ended = False
        self._ended = False
        self._error: Exception | None = None

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    async def closed(self) -> None:
        """Wait until either end closes the stream or the link ends."""
        await self._closed.wait()

    async def read(self, limit: int | None = None) -> bytes:
        """Return what has arrived, up to `limit` bytes, or nothing at the end."""
        while not self._received:
            if self._error:
                raise self._error.with_traceback(None)
            if self._peer_ended or self.is_closed:
                return b""
            self._readable.clear()
            await self._readable.wait()
        return self._take(0, len(self._received) if limit is None else min(limit, len(self._received)))

    def _take(self, start: int, end: int) -> bytes:
        """Consume `end` bytes, and return those from `start` on."""
        data = bytes(self._received[start:end])
        del self._received[:end]
        self._consumed(end)
        return data

    def _consumed(self, size: int) -> None:
        if credit := self._carrier.session.consumed(self.id, size):
            self._carrier.transmit(credit)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def write(self, data: bytes) -> None:
        """Send `data`, waiting while the other end has a window of it unread."""
        async with self._writing:
            rest = memoryview(data)
            try:
                while rest:
                    await self._carrier.drain()
                    if self.is_closed or self._ended:
                        raise (self._error or LinkLostError("The stream is closed.")).with_traceback(None)
                    if frame := self._carrier.session.send(self.id, rest):
                        self._carrier.transmit(frame)
                        rest = rest[len(frame.payload) :]
                    else:
                        self._writable.clear()
                        await self._writable.wait()
            except asyncio.CancelledError:
                if len(rest) < len(data):
                    self.reset(LinkLostError("The sender gave up in the middle of a write."))
                raise

    def write_eof(self) -> None:
        if not (self._ended or self.is_closed):
            self._ended = True
            self._carrier.transmit(Frame(Kind.EOF, self.id))

    async def send_record(self, record: bytes) -> None:
        if not self.offer_record(record):
            await self.write(len(record).to_bytes(4) + record)

    def offer_record(self, record: bytes) -> bool:
        """Send `record` only if that takes no waiting, and say whether it went."""
        carrier = self._carrier
        if self._ended or self._writing.locked() or carrier.pipe.buffered or self._closed.is_set():
            return False
        frame = carrier.session.send_whole(self.id, len(record).to_bytes(4) + record)
        carrier.transmit(frame)
        return frame is not None

    async def receive_record(self, limit: int = MAX_RECORD_BYTES, shortcut: Taker | None = None) -> bytes | None:
        """Return the next record, or None at the end. Safe to cancel: a part that was read is kept.

        While this waits, `shortcut` is offered each small record as it arrives, which saves waking the task. The first
        that it does not take is returned, and what it raises is raised here.
        """
        if not (self._received or self._record or self._error or self._peer_ended or self._closed.is_set()):
            self._shortcut = shortcut
            self._readable.clear()
            try:
                await self._readable.wait()
            finally:
                self._shortcut = None
        end = 4 + int.from_bytes(self._received[:4])
        if not self._record and end <= len(self._received) and end <= 4 + limit:
            return self._take(4, end)
        if not await self._fill(4):
            return None
        size = int.from_bytes(self._record[:4])
        if size > limit:
            raise TooLargeError(f"A message of {size} bytes is over the limit of {limit}.")
        await self._fill(4 + size)
        record, self._record = bytes(self._record[4:]), bytearray()
        return record

    async def _fill(self, size: int) -> bool:
        while len(self._record) < size:
            data = await self.read(size - len(self._record))
            if not data:
                if self._record:
                    raise LinkLostError("The stream ended in the middle of a message.")
                return False
            self._record += data
        return True

    async def send(self, message: object) -> None:
        await self.send_record(msgspec.json.encode(message))

    @overload
    async def receive(self, kind: type[T], limit: int = ...) -> T | None: ...
    @overload
    async def receive(self, kind: Any, limit: int = ...) -> Any: ...
    async def receive(self, kind: Any, limit: int = MAX_RECORD_BYTES) -> Any:
        """Return the next message, checked against `kind` (a type or a union), or None at the end."""
        record = await self.receive_record(limit)
        return None if record is None else decode(record, kind)

    def close(self) -> None:
        """End the stream both ways. What was written is still delivered."""
        self.reset(None)

    def reset(self, error: RoostError | None) -> None:
        """Close, and have the other end raise `error`."""
        if not self.is_closed:
            self._carrier.transmit(self._carrier.session.close(self.id, error))
            self.finish(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A stream that was given up must not look complete to the other end.
        if error is None or isinstance(error, RoostError):
            self.reset(error)
        else:
            self.reset(LinkLostError("The other end gave up the stream."))

    def deliver(self, frame: Frame) -> None:
        """For the link: take a credit or end frame that the session has accepted."""
        if frame.kind is Kind.CREDIT:
            self._writable.set()
        else:
            self._peer_ended = True
            self._readable.set()

    def arrived(self, data: bytes) -> None:
        """For the link: take data that the session has accepted."""
        is_small_record = int.from_bytes(data[:4]) + 4 == len(data) <= SHORTCUT_BYTES
        try:
            if is_small_record and self._shortcut and self._shortcut(data[4:]):
                self._consumed(len(data))
                return
            self._received += data
        except Exception as error:  # It is the reader's, and must not end the link.
            self._error = error
        self._shortcut = None  # Nothing may overtake this.
        self._readable.set()

    def finish(self, error: RoostError | None) -> None:
        """For the link: the stream is over."""
        self._error = error
        self._carrier.forget(self)
        for event in (self._closed, self._readable, self._writable):
            event.set()


def decode(record: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(record, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ProtocolError(f"A message on the link is not valid: {error}") from None
