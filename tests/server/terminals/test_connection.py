"""Terminals on a bad network, through a real gateway and a real machine."""

import asyncio
import hashlib
import random

import pytest

from roost_server.http import router
from roost_vm.guest.terminals.window import MAX_BYTES
from roost_vm.link.messages.terminals import INPUT_WINDOW_BYTES, MAX_INPUT_FRAME_BYTES
from tests.support.app.xterm import xterm_states
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

MEGABIT = 125_000


async def screen_has(user, text, terminal="main"):
    async def seen():
        return text in (await user.get(f"/api/v1/terminals/{terminal}/screen"))["text"]

    await eventually(seen)


async def test_after_traffic_is_dropped_with_no_close_a_new_socket_goes_on_from_the_offset(ada, attach, start_relay):
    relay = await start_relay(ada.url)
    viewer = await attach(ada, url=relay.url)
    await viewer.run("echo before")
    relay.black_hole()
    await ada.post("/api/v1/terminals/main/input", {"text": "echo while-$((6*7))", "enter": True})
    await screen_has(ada, "while-42")

    await viewer.connect(relay.url, wake=False)

    assert (await viewer.gets("attached"))["resumed"]
    await viewer.shows("while-42")
    assert not viewer.all("screen")
    assert (viewer.lines.count("before"), viewer.lines.count("while-42")) == (1, 1)
    assert (await ada.get("/api/v1/terminals"))[0]["viewers"] == 1


@pytest.mark.parametrize("lost", ["the input", "its acknowledgement"])
async def test_input_sent_again_after_a_cut_runs_once(ada, attach, start_relay, lost):
    relay = await start_relay(ada.url)
    viewer = await attach(ada, url=relay.url)
    relay.black_hole(up=lost == "the input")
    await viewer.type(command := "echo x >> f; echo ran-$((1+1))\r")
    if lost == "its acknowledgement":
        await screen_has(ada, "ran-2")
    relay.cut()
    await viewer.close_code()
    assert not viewer.all("input_ack")

    await viewer.connect(relay.url)
    assert (await viewer.gets("attached"))["seq"] == (0 if lost == "the input" else len(command))
    await viewer.type(command, seq=0)

    await viewer.run("echo lines=$(wc -l < f)")
    assert "lines=1" in viewer.lines


async def test_a_command_that_was_seen_to_run_is_acknowledged(ada, attach):
    viewer = await attach(ada)
    for _ in range(3):
        await viewer.run("true")
        assert viewer.all("input_ack", seq=viewer.seq)


async def test_modes_and_both_screens_survive_twenty_megabytes(ada, attach):
    first = await attach(ada)
    await first.run("echo from-the-shell")
    modes = r"printf '\e[?1049h\e[?1h\e[?1000h\e[?1006h\e[?2004h'"
    flood = r"yes $'\e[32m0123456789\e[m 0123456789 0123456789 0123456789' | head -c 20000000"
    await first.type(rf"{modes}; {flood}; printf '\e[m\nend-%s' of-flood; read -s; printf '\e[?1049l'" + "\r")
    await first.shows("end-of-flood")

    second = await attach(ada)
    await eventually(lambda: first.offset == second.offset)  # The rest of a screen may follow its last line.
    in_program = bytes(second.drawn)
    as_first_saw_it = bytes(first.drawn)
    await second.type("\r")
    await second.run("true")

    seen, attached, left = await asyncio.to_thread(xterm_states, [as_first_saw_it, in_program, bytes(second.drawn)])
    assert attached == seen
    assert attached["alternate"][-1] == "end-of-flood"
    assert attached["alternate"][0].startswith("<p2,,,,>0123456789<,,,,> 0123")
    wanted = {"applicationCursorKeysMode": True, "mouseTrackingMode": "vt200", "bracketedPasteMode": True}
    assert wanted.items() <= attached["modes"].items()
    assert attached["mouse_encoding"] == "SGR"
    assert left["alternate"] is None
    assert "from-the-shell" in left["main"]


async def test_what_ran_with_no_viewer_is_all_there_and_the_screen_comes_first(ada, attach):
    await ada.post("/api/v1/terminals", {"name": "main"})
    await ada.post("/api/v1/terminals/main/input", {"text": "seq 5000; echo end-$((1+1))", "enter": True})
    await screen_has(ada, "end-2")

    viewer = await attach(ada)

    assert "5000" in viewer.lines
    assert viewer.received < 2000
    assert viewer.all("screen")[0]["history_lines"] > 4900
    await viewer.history()
    assert [line for line in viewer.lines if line.isdigit()] == [str(n) for n in range(1, 5001)]


async def test_a_megabyte_pasted_into_a_slow_raw_reader_arrives_whole(ada, attach):
    paste = random.Random(1).randbytes(1024 * 1024)
    viewer, other = await attach(ada), await attach(ada, terminal="other")
    reader = "for n in $(seq 16); do dd bs=64k count=1 iflag=fullblock status=none; sleep 0.02; done | sha256sum"
    await viewer.type(f"mkfifo go; stty raw -echo; echo re''ady; cat go; {reader} > sum; stty sane; cat sum\r")
    await viewer.shows("ready")

    async def send_paste():
        for start in range(0, len(paste), MAX_INPUT_FRAME_BYTES):
            needed = viewer.seq + MAX_INPUT_FRAME_BYTES - INPUT_WINDOW_BYTES
            await eventually(lambda needed=needed: viewer.all("input_ack")[-1]["seq"] >= needed)
            await viewer.type(paste[start : start + MAX_INPUT_FRAME_BYTES])

    await viewer.gets("input_ack")
    async with asyncio.TaskGroup() as group:
        pasting = group.create_task(send_paste())
        await eventually(lambda: viewer.seq >= INPUT_WINDOW_BYTES - MAX_INPUT_FRAME_BYTES)
        await other.run("true")
        assert not pasting.done()
        await other.run(": > go")
    await viewer.shows(hashlib.sha256(paste).hexdigest())


async def test_ctrl_c_in_a_flood_waits_behind_no_backlog_and_history_is_mended(ada, attach, start_relay):
    relay = await start_relay(ada.url, bytes_per_second=MEGABIT)
    viewer = await attach(ada, url=relay.url)
    await viewer.type("seq 999999999999\r")
    await viewer.gets("screen", count=10, reason="lag")

    await viewer.type("\x03")
    await viewer.gets("input_ack", seq=viewer.seq)
    at_interrupt = relay.bytes_down
    await viewer.run("true")

    assert relay.bytes_down - at_interrupt < MEGABIT
    await viewer.history()
    numbers = [int(line) for line in viewer.lines if line.isdigit()][:-2]
    assert len(numbers) > 5000
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


async def test_a_sleeping_viewer_never_stalls_the_program_and_catches_up_with_one_screen(ada, attach):
    sleeper = await attach(ada)
    sleeper.acknowledges = False
    await sleeper.type("yes $(seq 30) | head -c 5000000; echo end-$((1+1))\r")

    await screen_has(ada, "end-2")

    assert sleeper.received <= MAX_BYTES
    sleeper.acknowledges = True
    await sleeper.send("ack", bytes=sleeper.received)
    await sleeper.shows("end-2")
    assert len(sleeper.all("screen", reason="lag")) == 1


async def test_a_silent_socket_outlives_a_proxy_that_drops_idle_ones(ada, attach, start_relay, monkeypatch):
    await attach(ada)
    monkeypatch.setattr(router, "PING_SECONDS", 3)
    proxy = await start_relay(ada.url, idle_seconds=6)
    viewer = await attach(ada, url=proxy.url)
    for _ in range(2):
        idle, keep_open = await asyncio.open_connection("127.0.0.1", proxy.port)
        assert await idle.read() == b""
        keep_open.close()

    await viewer.run("echo still here")

    assert proxy.dials == 3


async def test_a_clipboard_read_reaches_no_viewer_and_gets_no_answer(ada, attach):
    viewer = await attach(ada)
    sequences = r"\e]52;c;?\a\e]52;c;aGk=\a\e[5n"
    await viewer.run(f"stty -echo; printf '{sequences}'; read -rsd n answer; stty echo; printf 'got %q\\n' $answer")

    assert r"got $'\E[0'" in viewer.lines
    assert b"\x1b]52;c;?" not in viewer.drawn
    assert b"\x1b]52;c;aGk=\x07" in viewer.drawn
