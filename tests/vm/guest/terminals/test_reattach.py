"""A viewer that attaches at any byte ends up, in xterm.js, exactly like one that saw every byte."""

import random
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from roost_vm.guest.terminals.sieve import Sieve, without_queries
from roost_vm.guest.terminals.terminal import new_emulator
from tests.support.app.xterm import xterm_states

pytestmark = pytest.mark.e2e

RECORDINGS = Path(__file__).with_name("recordings")
CUTS = 24
SMALL = (12, 5)
LINES = "".join(f"line {n}\r\n" for n in range(8))
CORNERS = {
    "styles": "\x1b[1;3;4;9;53mA\x1b[0;2;5;7;8mB\x1b[0;4:3;58;5;9mC\x1b[0;91;104mD\x1b[38;5;200;48;2;1;2;3mE",
    "rows with only a background": "\x1b[44m\x1b[2J\x1b[48;2;9;8;7m\x1b[2;3H\x1b[4X\x1b[m\x1b[4;1Hx",
    "a gap after colour": "\x1b[41mab\x1b[4Ccd\x1b[m",
    "a wrap that is still to come": "\x1b[32m0123456789ab\x1b[mc\r\n0123456789漢d",
    "erasing after the last column": "0123456789a\x1b[31m\x1b[Kb\x1b[m\x1b[Kcd\x1b[K",
    "a wide character that does not fit": "0123456789a漢字",
    "a wrapped row that starts blank": "0123456789abcdef\x1b[2;2H\x1b[1K\x1b[4;1Hx",
    "a coloured wrap in history": "0123456789a\x1b[41mbcd\x1b[m\r\n" + LINES,
    "the saved cursor": "\x1b[3;4H\x1b[1;35m\x1b7\x1b[m\x1b[Hab\x1b8cd",
    "both screens": LINES + "\x1b[33m$ \x1b[?1049h\x1b[H0123456789abcd\x1b7\x1b[4;2Hx\x1b8y\x1b[?1049lz",
    "the old alternate screens": "a\x1b[?1047hd\x1b[?1047le\x1b7\x1b[?47hb\x1b[?47l\x1b8c",
    "a region with its own origin": "top\x1b[2;4r\x1b[?6h\x1b[2;2Ha\r\nb\r\nc\r\nd\x1b[Hx",
    "tab stops": "\x1b[3g\x1b[4G\x1bH\x1b[7G\x1bH\r\ta\tb",
    "line drawing": "\x1b(0lqk\x1b(Babc\x1b)0\x0elqk\x0fabc",
    "modes": "\x1b[?1;1002;1006;1004;2004h\x1b=\x1b[?25;7l\x1b[4habc\rx\x1b[5 q0123456789abc\x1b[2 q",
    "links": "\x1b]8;;https://example.org/a\x1b\\one 漢\x1b]8;;https://example.org/b\x07two\x1b]8;;\x1b\\ no",
    "protected cells": 'a\x1b[1"qb\x1b[0"qc\x1b[?2Kd',
    "queries": "a\x1b[c\x1b[>c\x1b[6n\x1b[?1$p\x1bP$qm\x1b\\\x1b]11;?\x07\x1b[>q\x1b[5nb",
    "a reset": "\x1b[?1049h\x1b[?1h\x1b[31mab\x1bccd",
    "erased history": LINES + "\x1b[H\x1b[2J\x1b[3Jx",
}


def reattached(stream, cut, size):
    """What a viewer is sent if it attaches after `cut` bytes: the screen, the same with history, and what follows."""
    emulator, sieve = new_emulator(*size, Mock()), Sieve()
    emulator.feed(before := sieve.whole(stream[:cut]))
    return before, emulator.draw()[0], b"".join(emulator.draw_with_history()), sieve.whole(stream[cut:])


def without_known_differences(state):
    """The two that docs/reference/terminal-protocol.md lists and these programs meet."""

    def rows(name):
        return state[name] and [row.replace("1\ufe0f\u20e3", "1\u20e3") for row in state[name]]

    alternate = rows("alternate") and [row.removeprefix("(wrapped)") for row in rows("alternate")]
    return state | {"history": rows("history"), "main": rows("main"), "alternate": alternate}


def compare(cases, size, allowing=lambda state: state):
    """Both at the cut and at the end, since a later redraw could hide a fault."""
    streams = []
    for _, stream, cut in cases:
        before, screen, with_history, after = reattached(stream, cut, size)
        streams += [before, screen, with_history, stream, with_history + without_queries(after)]
    distinct = list(dict.fromkeys(streams))
    states = dict(zip(distinct, map(allowing, xterm_states(distinct, *size)), strict=True))
    for index, (name, _, cut) in enumerate(cases):
        at_cut, screen, with_history, at_end, resumed = (states[each] for each in streams[index * 5 : index * 5 + 5])
        where = f"{name}, cut at {cut}"
        assert with_history == at_cut | {"answers": []}, where
        assert resumed == at_end | {"answers": []}, where
        first, *rest = at_cut["main"]
        assert screen == at_cut | {"answers": [], "history": [], "main": [first.removeprefix("(wrapped)"), *rest]}, (
            where
        )


@pytest.mark.parametrize("program", ["vim", "tmux", "less", "top", "unicode"])
def test_a_recording_cut_at_random_bytes(program):
    stream = (RECORDINGS / f"{program}.vt").read_bytes()
    cuts = random.Random(program).sample(range(len(stream)), CUTS)
    compare([(program, stream, cut) for cut in cuts], (80, 24), without_known_differences)


def test_corner_cases_cut_at_every_byte():
    streams = {name: text.encode() for name, text in CORNERS.items()}
    compare([(name, stream, cut) for name, stream in streams.items() for cut in range(len(stream) + 1)], SMALL)


def test_the_app_and_the_machine_give_every_character_the_same_width():
    """If this fails after an upgrade of either emulator, mend the table in the app's widths.ts."""
    codes = [*range(0xA0, 0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE0200)]
    stream = "".join(f"\ra{chr(code)}\x1b[6n" for code in codes).encode()
    new_emulator(20, 2, SimpleNamespace(reply=(answers := []).append)).feed(stream)
    (app,) = xterm_states([stream], 20, 2)
    assert [
        f"{code:x}" for code, ours, its in zip(codes, answers, app["answers"], strict=True) if ours.decode() != its
    ] == []
