"""Leaving a flood unparsed changes nothing that anybody can see."""

import random
from unittest.mock import Mock

import pytest

from roost_vm.guest.terminals import flood
from roost_vm.guest.terminals.ghostty import emulator as ghostty
from roost_vm.guest.terminals.ghostty.native import Native
from roost_vm.guest.terminals.sieve import Sieve, without_queries
from roost_vm.guest.terminals.terminal import new_emulator
from roost_vm.link.messages.terminals import HISTORY_LINES

STATES = [
    *("\x1b[?1049h", "\x1b[?1049l", "\x1b[H", "\x1b[99;99H", "\x1b7", "\x1b8", "\x1bc", "\x1b[3J", "\x1b[3b", "\x1bM"),
    *("\x1b[2;3r\x1b[99H", "\x1b[1;2r", "\x1b[r", "\x1b[?69h\x1b[2;5s", "\x1b[?69l", "\x1b[?6h", "\x1b[?7l", "\x1b[4h"),
    *("\x1b[20h", "\x1b[?45h", "\x1b[?2027h", "\x1b(0", "\x1b)0\x0e", "\x0f", "\x1b*0\x1bN", "\x1b[3g", '\x1b[1"q'),
    *("\x1b]8;;https://example.org\x07", "\x1b]133;A\x07", "\x1b]2;title\x07", "\x1b\n]2;", "\x1b[6n", "\x07", "\b"),
]
TEXT = ["a", "word ", "q", "0123456789" * 2, "\t", "\r", "\n", "é", "漢", "e\u0301", "😀", "\x9b2J", "\x7f", "\udcff"]
COLOURS = [
    *("\x1b[m", "\x1b[0m", "\x1b[1m", "\x1b[22m", "\x1b[31m", "\x1b[44m", "\x1b[4:3m", "\x1b[0;7m", "\x1b[38;5;0m"),
    *("\x1b[K", "\x1b[1K", "\x1b[2K"),
]
PROBES = [b"", b"\x1b[3bq", b"\x1b8q", b"\x1b[?1049lq", b"\x1b[6n"]


class Pair:
    """An emulator, and one that parses every byte."""

    def __init__(self, cols, rows):
        self.listeners = Mock(), Mock()
        self.lazy, self.eager = (new_emulator(cols, rows, listener) for listener in self.listeners)
        self.sieve, self.printed = Sieve(), b""

    def print(self, data):
        self.lazy.feed(output := self.sieve.whole(data))
        ghostty._parse(self.eager._native, output)
        self.printed += output

    def compare_screens(self):
        if self.lazy.has_work:
            # The screen at the flood's end is followed by the output since, as it is for any viewer.
            ending, earlier = self.lazy._flood.ending, new_emulator(*self.lazy.size, Mock())
            ghostty._parse(earlier._native, self.printed.removesuffix(ending))
            assert self.lazy.draw()[0] == earlier.draw()[0] + without_queries(ending)
            return
        (screen, history), (true_screen, true_history) = self.lazy.draw(), self.eager.draw()
        assert screen == true_screen
        assert min(1, true_history) <= history <= true_history

    def compare_all(self, history_lines):
        self.compare_screens()
        assert b"".join(self.lazy.draw_with_history()) == b"".join(self.eager.draw_with_history())
        assert self.lazy.text(history_lines) == self.eager.text(history_lines)
        assert self.lazy.cursor == self.eager.cursor
        assert self.listeners[0].mock_calls == self.listeners[1].mock_calls


@pytest.fixture
def parsed(monkeypatch):
    """How many bytes each of the library's terminals was given."""
    counts, feed = {}, Native.feed

    def counting(native, output):
        counts[native] = counts.get(native, 0) + len(output)
        feed(native, output)

    monkeypatch.setattr(Native, "feed", counting)
    return counts


def lines(chance, count):
    """Mostly plain, with rare words, so that the last of a kind may be far from the end."""
    words = chance.sample(TEXT, 4) + chance.sample(COLOURS, chance.choice([0, 0, 2, 8]))
    weights = [chance.choice([1, 100]) for _ in words]
    blank_from = chance.choice([count, count, count // 4])
    made = ("".join(chance.choices(words, weights, k=chance.randrange(6) * (n < blank_from))) for n in range(count))
    return "\r\n".join(made).encode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(4))
def test_screens_modes_and_history_are_those_of_parsing_every_byte(seed, monkeypatch, parsed):
    """With every limit scaled down, so that hundreds of floods take a second."""
    history, most_rows = 20, 8
    monkeypatch.setattr(ghostty, "HISTORY_LINES", history)
    monkeypatch.setattr(ghostty, "FLOOD_LINES", history + 3 * most_rows)
    monkeypatch.setattr(flood, "FIRST_BYTES", 8)
    monkeypatch.setattr(flood, "PIECE_BYTES", 24)
    monkeypatch.setattr(flood, "PROMPT_BYTES", 8)
    monkeypatch.setattr(ghostty, "MAX_ENDING_BYTES", 100)
    chance, spared = random.Random(seed), 0
    for _ in range(40):
        pair = Pair(chance.choice([7, 30]), chance.choice([1, 4, most_rows]))
        for _ in range(2):
            pair.print("".join(chance.choices(STATES, k=chance.randrange(4))).encode())
            rest = lines(chance, chance.choice([5, 30, 200, 200]))
            while rest:
                size = chance.choice([1, 9, 60, 200])
                pair.print(rest[:size])
                rest = rest[size:]
                if pair.lazy.has_work and chance.random() < 0.2:
                    pair.lazy.work()
            pair.compare_screens()
        if chance.random() < 0.3:
            size = chance.choice([7, 30]), chance.choice([1, 4, most_rows])
            pair.lazy.resize(*size)
            pair.eager.resize(*size)
            pair.print(chance.choice(PROBES))
        else:
            pair.print(lines(chance, 5) + chance.choice(PROBES))
        pair.compare_all(history)
        spared += parsed[pair.lazy._native] < parsed[pair.eager._native]
    assert spared >= 10


@pytest.mark.parametrize("line", [b"plain %d\r\n", b"\x1b[1;31m\x1b[Kred\x1b[m %d\x1b[4m\r\n"], ids=["plain", "colour"])
def test_of_a_long_flood_only_what_history_keeps_is_parsed(line, parsed):
    pair = Pair(80, 24)
    for start in range(0, 60_000, 1000):
        pair.print(b"".join(line % n for n in range(start, start + 1000)))
    pair.compare_screens()
    assert parsed[pair.lazy._native] < parsed[pair.eager._native] / 50
    pair.compare_all(HISTORY_LINES)
    assert parsed[pair.lazy._native] < parsed[pair.eager._native] / 3


@pytest.mark.parametrize(
    "output", [b"x" * 3000, b"50% done\r" * 300, b"\r\n" * 1500], ids=["text", "progress", "blank"]
)
def test_what_cannot_be_forgotten_is_not_held(output, parsed):
    pair = Pair(80, 24)
    pair.print(b"a line\r\n" * 1000)
    for _ in range(100):
        pair.print(output)
        assert parsed[pair.eager._native] - parsed[pair.lazy._native] <= flood.SLACK_BYTES + flood.MAX_ENDING_BYTES


@pytest.mark.parametrize(
    ("before", "filler", "after"),
    [
        (b"", b"\r\n", b"\x1b[3b"),
        (b"\x1b\n]2;", b"b \r\n", b"\x07"),
        (b"\x1b[1;2r\x1b[9H", b"b \r\n", b""),
        (b"\x1b[?69h\x1b[2;5s", b"b \r\n", b""),
    ],
    ids=["repeating the last character", "inside a string", "below the margins", "between side margins"],
)
def test_a_line_that_leaves_a_trace_is_not_forgotten(before, filler, after):
    pair = Pair(8, 4)
    for output in (before, b"a \r\n" * 600, b"a longer\r\n", *[filler * 1000] * 30):
        pair.print(output)
    pair.compare_screens()
    pair.print(after)
    pair.compare_all(HISTORY_LINES)


def test_a_prompt_after_a_flood_is_drawn_without_catching_up(parsed):
    pair = Pair(80, 24)
    for _ in range(20):
        pair.print(b"a line\r\n" * 1000)
    pair.print(b"the last lines\r\n" * 1000 + b"\x1b[?2004h\x1b[6n$ ")
    assert pair.lazy.draw()[0].endswith(b"$ ")
    assert parsed[pair.lazy._native] < parsed[pair.eager._native] / 10
    while pair.lazy.has_work:
        pair.lazy.work()
    pair.listeners[0].reply.assert_called_once_with(b"\x1b[24;1R")
    pair.compare_all(HISTORY_LINES)
