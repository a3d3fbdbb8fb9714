"""The rules of one epoch of a link, with no I/O: which streams exist, and how much each end may send."""

from dataclasses import dataclass

from roost_vm.errors import RoostError, TooLargeError
from roost_vm.link.frames import DATA, MAX_PAYLOAD_BYTES, Frame, Kind, ProtocolError, Role

MAX_REASON_BYTES = 2048


@dataclass(slots=True)
class _Account:
    may_send: int
    may_receive: int
    read_unreported: int = 0
    peer_ended: bool = False


class Session:
    """Methods that send return the frames to write. `receive` checks a frame from the other end.

    Each stream may have `window` unread bytes in each direction, so a stalled stream holds up no other.
    """

    def __init__(self, role: Role, window: int) -> None:
        self._window = window
        self._next_id = int(role)
        self._last_peer_id = 0
        self._accounts: dict[int, _Account] = {}

    def open(self, request: bytes) -> Frame:
        if len(request) > MAX_PAYLOAD_BYTES:
            raise TooLargeError(f"The request is over the link's limit of {MAX_PAYLOAD_BYTES} bytes.")
        stream, self._next_id = self._next_id, self._next_id + 2
        self._accounts[stream] = _Account(self._window, self._window)
        return Frame(Kind.OPEN, stream, request)

    def send(self, stream: int, data: bytes | memoryview) -> Frame | None:
        """Frame as much of the start of `data` as the stream's credit allows, if any."""
        account = self._accounts[stream]
        size = min(len(data), account.may_send, MAX_PAYLOAD_BYTES)
        account.may_send -= size
        return Frame(DATA, stream, bytes(data[:size])) if size else None

    def send_whole(self, stream: int, data: bytes) -> Frame | None:
        """Frame all of `data`, if the stream is open and one frame and its credit can hold it."""
        account = self._accounts.get(stream)
        if account is None or not 0 < len(data) <= account.may_send or len(data) > MAX_PAYLOAD_BYTES:
            return None
        account.may_send -= len(data)
        return Frame(DATA, stream, data)

    def consumed(self, stream: int, size: int) -> Frame | None:
        """Note that the program has read `size` bytes. Credit goes back in batches, so a keystroke costs one frame."""
        account = self._accounts.get(stream)
        if account is None:
            return None
        account.read_unreported += size
        if account.read_unreported < self._window // 4:
            return None
        credit, account.read_unreported = account.read_unreported, 0
        account.may_receive += credit
        return Frame(Kind.CREDIT, stream, credit.to_bytes(4))

    def close(self, stream: int, error: RoostError | None = None) -> Frame | None:
        if self._accounts.pop(stream, None) is None:
            return None
        reason = f"{error.code} {error}".encode(errors="replace")[:MAX_REASON_BYTES] if error else b""
        return Frame(Kind.CLOSE, stream, reason)

    def receive(self, frame: Frame) -> bool:
        """Account for `frame`, or raise `ProtocolError`. False means it crossed this end's close and is void."""
        account = self._accounts.get(frame.stream)
        if account and frame.kind is DATA:
            account.may_receive -= len(frame.payload)
            if account.may_receive < 0 or account.peer_ended or not frame.payload:
                raise ProtocolError(f"Stream {frame.stream} was sent data that it had no credit for.")
            return True
        if frame.kind is Kind.OPEN:
            if frame.stream % 2 == self._next_id % 2 or frame.stream <= self._last_peer_id:
                raise ProtocolError(f"The other end may not open stream {frame.stream}.")
            self._last_peer_id = frame.stream
            self._accounts[frame.stream] = _Account(self._window, self._window)
            return True
        if account is None:
            return False
        match frame.kind:
            case Kind.CREDIT:
                account.may_send += int.from_bytes(frame.payload[:4])
                if len(frame.payload) != 4 or account.may_send > self._window:
                    raise ProtocolError(f"Stream {frame.stream} was given more credit than its window.")
            case Kind.EOF:
                account.peer_ended = True
            case Kind.CLOSE:
                del self._accounts[frame.stream]
        return True
