"""Flow control, against a simulated path and clock."""

from collections import deque
from unittest.mock import Mock, patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_vm.guest.terminals import outflow, window
from roost_vm.guest.terminals.inflow import MAX_QUEUED_REPLY_BYTES, Inflow
from roost_vm.guest.terminals.outflow import Outflow, OutputLog
from roost_vm.guest.terminals.terminal import new_emulator
from roost_vm.guest.terminals.window import OutputWindow
from roost_vm.link.messages.terminals import History, Kind, Screen


class Path:
    """A sender that always has more, behind a bottleneck."""

    def __init__(self):
        self.window, self.now, self.sent, self.wire_free_at, self.acks = OutputWindow(), 100.0, 0, 0.0, deque()

    def run(self, seconds, rate, round_trip):
        """Return the share of the rate that was used, and how long the last bytes queued."""
        end, sent_before = self.now + seconds, self.sent
        while self.now < end:
            while size := min(self.window.frame_room, outflow.FRAME_BYTES):
                self.window.sent(size, self.now)
                self.sent += size
                self.wire_free_at = max(self.wire_free_at, self.now) + size / rate
                self.acks.append((self.wire_free_at + round_trip, self.sent))
            queued = self.wire_free_at - self.now
            self.now, total = self.acks.popleft()
            self.window.acked(total, self.now)
        return (self.sent - sent_before) / seconds / rate, queued


@pytest.mark.parametrize(
    ("rate", "round_trip"), [(125e3, 0.002), (125e3, 0.2), (1.25e6, 0.1), (2e6, 0.2), (5e7, 0.001)]
)
def test_the_window_fills_a_path_without_queueing_on_it(rate, round_trip):
    path = Path()
    path.run(3, rate, round_trip)
    used, queued = path.run(3, rate, round_trip)
    assert used > 0.9
    assert queued < round_trip + 0.12


def test_the_window_follows_a_path_that_slows():
    path = Path()
    path.run(2, 1e7, 0.02)
    assert path.window.size == window.MAX_BYTES
    path.run(10, 125e3, 0.02)
    assert path.run(2, 125e3, 0.02)[1] < 0.15


def test_the_window_follows_a_path_that_lengthens():
    path = Path()
    path.run(2, 1e6, 0.005)
    path.run(20, 1e6, 0.2)
    assert path.run(3, 1e6, 0.2)[0] > 0.9


class Source:
    def __init__(self):
        self.emulator, self.log, self.received = new_emulator(80, 24, Mock()), OutputLog(), 0
        self.flow = Outflow(1, self.emulator, self.log, 0)

    def print(self, output):
        self.emulator.feed(output)
        self.log.append(output)

    def take_all(self, now):
        """As a viewer that acknowledges at once."""
        items = []
        self.flow.window.acked(self.received, now)
        while (item := self.flow.take(now)) is not None:
            if item:
                items.append(item)
            if item and isinstance(item, bytes):
                self.received += len(item) - 1
                self.flow.window.acked(self.received, now)
        return items


def test_a_burst_reaches_a_quick_viewer_whole():
    source = Source()
    source.print(burst := b"line\r\n" * 40_000)
    assert b"".join(frame[1:] for frame in source.take_all(0)) == burst


def test_a_viewer_that_stays_behind_gets_a_screen_and_history_only_when_calm():
    source = Source()
    source.print(b"line\r\n" * 40_000)
    while frame := source.flow.take(0):
        source.received += len(frame) - 1

    screen, _ = source.take_all(1)
    assert (screen.reason, screen.offset) == ("lag", source.log.end)
    source.flow.want_history()
    assert source.take_all(1) == []

    history, *frames = source.take_all(source.flow.retry_at)
    assert history.bytes == sum(len(frame) - 1 for frame in frames)
    source.flow.want_history()
    assert source.take_all(9) == []


def test_history_includes_what_was_printed_while_it_was_being_drawn():
    source = Source()
    source.print(b"line\r\n" * 100)
    source.take_all(0)
    source.flow.want_history()
    assert source.flow.take(0) == b""
    source.print(b"late")

    live, history, frame = source.take_all(0)

    assert (live, type(history)) == (bytes([Kind.OUTPUT]) + b"late", History)
    assert frame.endswith(b"late")


@given(st.lists(st.binary(max_size=40) | st.none()), st.integers(1, 20))
def test_the_log_gives_back_what_it_holds_across_its_seam(outputs, limit):
    with patch.object(outflow, "LOG_BYTES", 16):
        log, everything, restarted = OutputLog(), b"", 0
        for output in outputs:
            if output is None:
                log.restart()
                everything += b"?"
                restarted = len(everything)
            else:
                log.append(output)
                everything += output
            held = [offset for offset in range(len(everything) + 2) if log.holds(offset)]
            assert held == list(range(max(restarted, len(everything) - 16), len(everything) + 1))
            assert [log.read(at, limit) for at in held] == [everything[at : at + limit] for at in held]


def test_no_offset_from_before_a_resize_resumes():
    source = Source()
    source.print(b"abc")
    source.log.restart()
    assert isinstance(Outflow(1, source.emulator, source.log, 3).take(0), Screen)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20), st.integers(0, 9))))
def test_input_is_written_once_and_in_order_whatever_is_sent_again(sends):
    typed, inflow, written = bytes(range(60)), Inflow(), bytearray()
    for start, size, appetite in [*sends, (0, 60, 60)]:

        def write(data, appetite=appetite):
            written.extend(data[:appetite])
            return len(data[:appetite])

        inflow.accept(inflow.typist("phone"), start, typed[start : start + size])
        inflow.drain(write)
    assert written == typed


def test_answers_to_a_program_that_never_reads_do_not_pile_up():
    inflow = Inflow()
    for _ in range(MAX_QUEUED_REPLY_BYTES):
        inflow.reply(b"\x1b[0n")
    assert inflow.queued == MAX_QUEUED_REPLY_BYTES
