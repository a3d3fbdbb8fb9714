"""Decides what one viewer gets next: output, a screen in place of its backlog, or history."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field

from roost_vm.guest.terminals.screen import Emulator
from roost_vm.guest.terminals.window import OutputWindow
from roost_vm.link.messages.terminals import Control, History, Kind, Screen, ScreenReason

LOG_BYTES = 512 * 1024
FRAME_BYTES = 32 * 1024 - 16
"""With its headers, this fits one frame of the link."""
PATIENCE_SECONDS = 0.1
"""How long a viewer may be more than a window behind before its backlog is skipped."""
SCREEN_SECONDS = 0.04
"""The least time between two screens in a flood."""
MAX_SCREEN_SECONDS = 0.2
DRAWING_SHARE = 0.2
"""Where drawing is slow, screens come less often, so that it takes at most this share of the time."""
CALM_SECONDS = 0.3
"""History waits until nothing has been skipped for this long."""
LIVE_RESERVE_BYTES = 2048
"""The part of the window that history leaves free for echo."""
MAX_HISTORY_BYTES = 16 * 1024 * 1024


class OutputLog:
    """The latest output, by offset. It is a ring, so that a flood moves no byte twice."""

    def __init__(self) -> None:
        self.start = 0
        self.end = 0
        self._ring = bytearray()

    def append(self, output: bytes) -> None:
        while output:
            at = self.end % LOG_BYTES
            part, output = output[: LOG_BYTES - at], output[LOG_BYTES - at :]
            self._ring[at : at + len(part)] = part
            self.end += len(part)
        self.start = max(self.start, self.end - LOG_BYTES)

    def restart(self) -> None:
        """Make every offset so far too old, the latest included: the screen changed in a way that output cannot say."""
        self.append(b"\0")
        self.start = self.end

    def holds(self, offset: int) -> bool:
        return self.start <= offset <= self.end

    def read(self, offset: int, limit: int) -> bytes:
        at, size = offset % LOG_BYTES, min(limit, self.end - offset)
        with memoryview(self._ring) as ring:
            return b"".join((ring[at : at + size], ring[: max(0, at + size - LOG_BYTES)]))


@dataclass
class _HistoryDraft:
    offset: int
    steps: Generator[bytes, None, None]
    pieces: deque[bytes] = field(default_factory=deque)
    size: int = 0


class Outflow:
    """Call `take` until it returns None, and again after output, an acknowledgement, or at `retry_at`."""

    def __init__(self, incarnation: int, emulator: Emulator, log: OutputLog, offset: int | None) -> None:
        self.window = OutputWindow()
        self.retry_at: float | None = None
        self.between_screens = False
        """Until `retry_at`, more output changes nothing."""
        self._incarnation = incarnation
        self._emulator = emulator
        self._log = log
        self._offset = offset or 0
        self._owed: ScreenReason | None = None if offset is not None and log.holds(offset) else "attach"
        self._behind_since: float | None = None
        self._skipped_at = self._next_skip_at = float("-inf")
        self._just_skipped = False
        self._screen = memoryview(b"")
        self._history = memoryview(b"")
        self._draft: _HistoryDraft | None = None
        self._history_asked = False
        self._history_owed = False
        self._redraw_wanted = False

    @property
    def caught_up(self) -> bool:
        return self._offset == self._log.end and not self._screen and not self._owed

    @property
    def owes_screen(self) -> bool:
        return self._owed is not None

    def is_ready_for(self, size: int) -> bool:
        """Whether so much new output may go out at once, in one frame."""
        return self.caught_up and size <= self.window.frame_room

    def passed_on(self, size: int, now: float) -> None:
        """Output that it was ready for has gone out, and is about to be logged."""
        self._offset += size
        self.window.sent(size, now)

    def resized(self) -> None:
        self._owed = self._owed or "resize"

    def want_redraw(self) -> None:
        self._redraw_wanted = True

    def want_history(self) -> None:
        """Once for each screen: a request may have crossed the screen that cancelled it, and been made again."""
        if not self._history_asked:
            self._history_asked = self._history_owed = True

    def take(self, now: float) -> Control | bytes | None:
        """A message or a binary frame to send. Empty bytes mean that work was done, and more is waiting."""
        self.retry_at, self.between_screens = None, False
        if self._just_skipped:
            pause = min(MAX_SCREEN_SECONDS, max(SCREEN_SECONDS, (now - self._skipped_at) / DRAWING_SHARE))
            self._next_skip_at, self._just_skipped = self._skipped_at + pause, False
        room = min(self.window.frame_room, FRAME_BYTES)
        lags = self._lags(now)
        if not room:
            return None
        if self._screen:
            part, self._screen = self._screen[:room], self._screen[room:]
            return self._frame(Kind.SCREEN, part, now)
        if self._redraw_wanted and self.caught_up:
            self._owed = "redraw"
        if self._owed or lags:
            return self._start_screen(now)
        if self._offset < self._log.end:
            output = self._log.read(self._offset, room)
            self._offset += len(output)
            return self._frame(Kind.OUTPUT, output, now)
        if self._history and (room := min(room, self.window.room - LIVE_RESERVE_BYTES)) > 0:
            part, self._history = self._history[:room], self._history[room:]
            return self._frame(Kind.HISTORY, part, now)
        return self._draft_history(now) if self._history_owed else None

    def close(self) -> None:
        self._drop_history()

    def _lags(self, now: float) -> bool:
        if not self._log.holds(self._offset):
            return True
        if self._log.end - self._offset <= self.window.size:
            self._behind_since = None
            return False
        if self._behind_since is None:
            self._behind_since = now
        return now - self._behind_since >= PATIENCE_SECONDS or now - self._skipped_at < CALM_SECONDS

    def _start_screen(self, now: float) -> Screen | None:
        if not self._owed:
            if now < self._next_skip_at:
                self.retry_at, self.between_screens = self._next_skip_at, True
                return None
            self._skipped_at, self._just_skipped = now, True
        drawn, history_lines = self._emulator.draw()
        reason, self._owed = self._owed or "lag", None
        self._screen, self._offset, self._behind_since = memoryview(drawn), self._log.end, None
        self._redraw_wanted = False
        self._drop_history()
        return Screen(self._incarnation, self._offset, *self._emulator.size, len(drawn), history_lines, reason)

    def _draft_history(self, now: float) -> History | bytes | None:
        if now < self._skipped_at + CALM_SECONDS:
            self.retry_at = self._skipped_at + CALM_SECONDS
            return None
        draft = self._draft
        if draft is None or not self._log.holds(draft.offset):
            draft = self._draft = _HistoryDraft(self._log.end, self._emulator.draw_with_history())
        if (piece := next(draft.steps, None)) is not None:
            draft.pieces.append(piece)
            draft.size += len(piece)
            while draft.size > MAX_HISTORY_BYTES and len(draft.pieces) > 1:
                draft.size -= len(draft.pieces.popleft())
            return b""
        self._history = memoryview(b"".join([*draft.pieces, self._log.read(draft.offset, LOG_BYTES)]))
        self._draft, self._history_owed = None, False
        return History(*self._emulator.size, len(self._history))

    def _drop_history(self) -> None:
        if self._draft:
            self._draft.steps.close()
        self._draft, self._history = None, memoryview(b"")
        self._history_asked = self._history_owed = False

    def _frame(self, kind: Kind, payload: bytes | memoryview, now: float) -> bytes:
        self.window.sent(len(payload), now)
        return bytes((kind,)) + payload
