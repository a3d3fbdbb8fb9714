"""A link: the handshake, and the loop that joins a pipe to a session and its streams."""

import asyncio
import logging
import os
from typing import Any, Self, TypeVar, overload

import msgspec

from roost_vm.errors import LimitError, RoostError, UnauthorizedError, error_for
from roost_vm.link.frames import DATA, NONCE_BYTES, PADDING, VERSION, Decoder, Frame, Hello, Kind, ProtocolError, Role
from roost_vm.link.pipe import Pipe
from roost_vm.link.services import Answerer, Request
from roost_vm.link.session import MAX_REASON_BYTES, Session
from roost_vm.link.stream import MAX_RECORD_BYTES, LinkLostError, Stream, decode
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)
T = TypeVar("T")

WINDOW_BYTES = 256 * 1024
MAX_STREAMS = {Role.HOST: 256, Role.GUEST: 2048}
"""How many streams each end serves at once. With the window, this bounds what a guest can make the host hold."""
MAX_UNSENT_BYTES = 16 * 1024 * 1024
MAX_BYTES_BEFORE_HELLO = 64 * 1024 * 1024
FRAMES_PER_TURN = 64
"""After this many frames the loop lets other tasks run, so a flood of tiny frames stalls no other machine."""


class Link:
    """Made by `dial` on the host and `answer` in the guest. The caller sets their time limit and calls `close`."""

    def __init__(self, pipe: Pipe, services: Answerer, role: Role, window: int, decoder: Decoder) -> None:
        self.session = Session(role, window)
        self.pipe = pipe
        self.decoder = decoder
        self._services = services
        self._role = role
        self._streams: dict[int, Stream] = {}
        self._handlers = Tasks()
        self._reason: str | None = None
        self._keep_pipe = False
        self._reading = asyncio.create_task(self._read(), name="link")

    @classmethod
    async def dial(cls, pipe: Pipe, services: Answerer, *, window: int = WINDOW_BYTES) -> Self:
        """Start a new epoch as the host. The pipe is closed if that fails."""
        decoder = Decoder()
        nonce = os.urandom(NONCE_BYTES)
        try:
            pipe.write(PADDING + Hello(Role.HOST, nonce, window).encode())
            hello = await _await_hello(pipe, decoder, Role.GUEST, nonce)
            if hello.version != VERSION:
                raise ProtocolError(
                    f"The machine speaks link version {hello.version} and this server speaks {VERSION}. "
                    "Restart the machine, or upgrade roost on it."
                )
        except BaseException:
            pipe.close()
            raise
        return cls(pipe, services, Role.HOST, window, decoder)

    @classmethod
    async def answer(cls, pipe: Pipe, services: Answerer, *, serial: Decoder | None = None) -> Self:
        """Wait, as the guest, for the host to start an epoch.

        On a pipe that outlives epochs, pass the same `serial` decoder each time: the pipe then stays open when the
        link ends, and the hello that ended it is not lost.
        """
        decoder = serial or Decoder()
        hello = await _await_hello(pipe, decoder, Role.HOST)
        pipe.write(Hello(Role.GUEST, hello.nonce, hello.window).encode())
        link = cls(pipe, services, Role.GUEST, hello.window, decoder)
        link._keep_pipe = serial is not None
        return link

    @property
    def is_closed(self) -> bool:
        return self._reason is not None

    def open(self, request: Request | bytes) -> Stream:
        """Open a stream without waiting for the other end; a refusal is raised by its first read."""
        if self._reason is not None:
            raise LinkLostError(self._reason)
        frame = self.session.open(request if isinstance(request, bytes) else msgspec.json.encode(request))
        stream = self._streams[frame.stream] = Stream(self, frame.stream)
        self.transmit(frame)
        return stream

    @overload
    async def call(self, request: Request, reply: None = None) -> None: ...
    @overload
    async def call(self, request: Request, reply: type[T], limit: int = ...) -> T: ...
    @overload
    async def call(self, request: Request, reply: Any, limit: int = ...) -> Any: ...
    async def call(self, request: Request, reply: Any = None, limit: int = MAX_RECORD_BYTES) -> Any:
        """Send a request and return its one reply, checked against the type `reply`."""
        with self.open(request) as stream:
            record = await stream.receive_record(limit)
        if record is None:
            raise LinkLostError("The other end closed the stream without an answer.")
        return None if reply is None else decode(record, reply)

    def close(self, reason: str = "The link to the machine was closed.") -> None:
        """End the epoch: streams raise `LinkLostError`, and handlers are cancelled."""
        if self._reason is not None:
            return
        self._reason = reason
        for stream in list(self._streams.values()):
            stream.finish(LinkLostError(reason))
        if not self._keep_pipe:
            self.pipe.close()
        if self._reading is not asyncio.current_task():
            self._reading.cancel()

    async def closed(self) -> str:
        """Wait until the link and its handlers have ended, and return why."""
        await asyncio.wait([self._reading])
        return self._reason or ""

    def transmit(self, frame: Frame | None) -> None:
        if frame and self._reason is None:
            self.pipe.write(frame.encode())

    async def drain(self) -> None:
        try:
            if self._reason is None:
                await self.pipe.drain()
        except OSError as error:
            self.close(f"The link to the machine broke: {error}")

    def forget(self, stream: Stream) -> None:
        self._streams.pop(stream.id, None)

    async def _read(self) -> None:
        try:
            while await self._take_frames() and (data := await self.pipe.read(self._take_at_once)):
                self.decoder.feed(data)
        except (OSError, ProtocolError) as error:
            self.close(f"The link to the machine broke: {error}")
        finally:
            self.close("The link to the machine ended.")
            await self._handlers.close()

    def _take_at_once(self, data: bytes) -> None:
        self.decoder.feed(data)
        try:
            while self._reason is None and (frame := self.decoder.frame()):
                if self.session.receive(frame):
                    self._dispatch(frame)
        except ProtocolError as error:
            self.close(f"The link to the machine broke: {error}")

    async def _take_frames(self) -> bool:
        count = 0
        while self._reason is None and (frame := self.decoder.frame()):
            if self.session.receive(frame):
                self._dispatch(frame)
            count += 1
            if count % FRAMES_PER_TURN == 0:
                await asyncio.sleep(0)
        return self._reason is None

    def _dispatch(self, frame: Frame) -> None:
        if frame.kind is DATA:
            self._streams[frame.stream].arrived(frame.payload)
        elif frame.kind is Kind.OPEN:
            self._accept(frame)
        elif frame.kind is Kind.CLOSE:
            code, _, message = frame.payload[:MAX_REASON_BYTES].decode(errors="replace").partition(" ")
            message = "".join(char if char.isprintable() else " " for char in message)
            self._streams[frame.stream].finish(peer_error(code, message) if code else None)
        else:
            self._streams[frame.stream].deliver(frame)

    def _accept(self, frame: Frame) -> None:
        # Refusals need no credit, so a peer that opens streams and never reads could pile them up.
        if self.pipe.buffered > MAX_UNSENT_BYTES:
            raise ProtocolError("The other end opens streams and does not read.")
        stream = self._streams[frame.stream] = Stream(self, frame.stream)
        limit = MAX_STREAMS[self._role]
        if len(self._handlers) >= limit:
            stream.reset(LimitError(f"The limit of {limit} open streams on the machine's link is reached."))
        else:
            self._handlers.spawn(self._serve(frame.payload, stream), "link handler")

    async def _serve(self, request: bytes, stream: Stream) -> None:
        try:
            await self._services.answer(request, stream)
        except RoostError as error:
            stream.reset(error)
        except Exception:
            log.exception("A link service failed")
            stream.reset(RoostError("The service failed unexpectedly; its log has the details."))
        finally:
            stream.close()


def peer_error(code: str, message: str) -> RoostError:
    """Rebuild the other end's error. It never becomes a 401, at which the app would forget its login."""
    if code == LinkLostError.code:
        return LinkLostError(message)
    return RoostError(message) if code == UnauthorizedError.code else error_for(code, message)


async def _await_hello(pipe: Pipe, decoder: Decoder, role: Role, nonce: bytes = b"") -> Hello:
    skipped = 0
    while not (hello := decoder.hello(role, nonce)):
        try:
            data = await pipe.read()
        except OSError as error:
            raise LinkLostError(f"The link broke before its handshake: {error}") from None
        if not data:
            raise LinkLostError("The link ended before its handshake.")
        skipped += len(data)
        if skipped > MAX_BYTES_BEFORE_HELLO:
            raise ProtocolError("The other end sends data and no hello.")
        decoder.feed(data)
    return hello
