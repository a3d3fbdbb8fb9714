"""The emulator, where xterm.js cannot be the judge."""

import ctypes
import json
import random
import weakref
from unittest.mock import Mock

import pytest
from pyghostty import ffi, lib

from roost_vm.guest.terminals.ghostty import abi, rows
from roost_vm.guest.terminals.sieve import Sieve
from roost_vm.guest.terminals.terminal import new_emulator
from roost_vm.link.messages.terminals import HISTORY_LINES


def test_the_binding_agrees_with_pyghosttys_declarations():
    for kind, prefix in ((abi.TerminalOpt, "TERMINAL_OPT_"), (abi.TerminalData, "TERMINAL_DATA_"), (abi.Constant, "")):
        for name, value in kind.__members__.items():
            assert getattr(lib, f"GHOSTTY_{prefix}{name}") == value, name
    structures = {name: kind for name, kind in vars(abi).items() if hasattr(kind, "_fields_") and name != "lib"}
    assert len(structures) > 10
    for name, kind in structures.items():
        assert ctypes.sizeof(kind) == ffi.sizeof(f"Ghostty{name}"), name
        offsets = [(field, getattr(kind, field).offset) for field, _ in kind._fields_]
        assert offsets == [(field, where.offset) for field, where in ffi.typeof(f"Ghostty{name}").fields], name
    for name, arguments in abi.ARGUMENTS.items():
        declared = ffi.typeof(getattr(lib, f"ghostty_{name}")).args
        assert list(map(ctypes.sizeof, arguments)) == list(map(ffi.sizeof, declared)), name


def test_cells_are_packed_as_the_painter_expects():
    cell = json.loads(ffi.string(lib.ghostty_type_json()))["types"]["GhosttyCell"]
    at = {name: field["lsb"] for name, field in cell["bits"].items()}
    assert (cell["size"], at["content"], at["style_id"]) == (rows.CELL_BYTES, rows.CONTENT_SHIFT, rows.STYLE_SHIFT)
    assert (at["wide"] + 1, at["protected"], at["hyperlink"]) == (
        rows.SPACER_SHIFT,
        rows.PROTECTED_SHIFT,
        rows.LINK_SHIFT,
    )


@pytest.mark.parametrize("cols", [20, 200])
def test_ten_thousand_lines_of_history_are_kept(cols):
    emulator = new_emulator(cols, 5, Mock())
    emulator.feed(b"".join(b"%d\r\n" % n for n in range(30_004)))
    assert emulator.draw()[1] == HISTORY_LINES
    assert b"".join(emulator.draw_with_history()).split(b"\r\n")[:-1] == [b"%d" % n for n in range(20_000, 30_004)]


def test_an_ended_terminal_can_be_drawn_and_is_freed_without_the_collector():
    emulator = new_emulator(10, 2, Mock())
    emulator.feed(b"bye")
    emulator.deafen()
    assert b"bye" in emulator.draw()[0]
    alive = weakref.ref(emulator)
    del emulator
    assert alive() is None


@pytest.mark.parametrize(
    ("before", "after"),
    [("\x1b[?7l", ""), ("\x1b[?1049h", ""), ("\x1b[?1049h", "\x1b[?1049l")],
    ids=["without wrapping", "on the alternate screen", "on an alternate screen that was left"],
)
def test_narrowing_through_a_wide_character_keeps_history_and_modes(before, after):
    emulator = new_emulator(30, 4, Mock())
    emulator.feed(("1\r\n2\r\n3\r\n4\r\n5\r\n\x1b[?2004h" + before + "abcdef漢" + after).encode())
    emulator.resize(7, 4)
    assert b"\x1b[?2004h" in emulator.draw()[0]
    emulator.feed(b"\x1b[?1049l" * ("1049" in before))
    assert emulator.text(10).split()[:5] == list("12345")


def test_only_changed_colours_are_drawn():
    emulator = new_emulator(10, 2, Mock())
    assert b"rgb:" not in emulator.draw()[0]
    emulator.feed(b"\x1b]4;3;#ff0001\x07\x1b]11;#000102\x07")
    assert emulator.draw()[0].endswith(b"\x1b]4;3;rgb:ff/00/01\x1b\\\x1b]11;rgb:00/01/02\x1b\\")


def test_nothing_is_promised_that_viewers_lack():
    emulator = new_emulator(10, 2, listener := Mock())
    emulator.feed(b"\x1b[?u\x1b_Gi=1,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\\x1b]52;c;?\x07\x1b[?2027$p\x1b[18t")
    assert [call.args[0] for call in listener.reply.call_args_list] == [b"\x1b[?2027;0$y", b"\x1b[8;2;10t"]


@pytest.mark.parametrize("seed", range(4))
def test_after_noise_at_any_size_a_drawing_gives_the_same_text(seed):
    chance = random.Random(seed)
    pieces = ["漢", "e\u0301", "\x1b[44m", "\x1b[K", "\x1b[2;3r", "\x1b7", "\x1b[?1049h", "\x1b[?1049l", "\r\n", "\t"]
    emulator, sieve = new_emulator(80, 24, Mock()), Sieve()
    for _ in range(25):
        emulator.resize(chance.choice([2, 3, 45, 1000]), chance.choice([1, 2, 30]))
        emulator.feed(sieve.whole(chance.randbytes(200) + "".join(chance.choices(pieces, k=30)).encode()))
        twin = new_emulator(*emulator.size, Mock())
        twin.feed(emulator.draw()[0])
        assert "".join(twin.text(0).split()) == "".join(emulator.text(0).split())
