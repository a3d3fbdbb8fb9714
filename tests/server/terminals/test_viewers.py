"""Viewers of one terminal: size, queries, hints, exits and sleeps."""

import pytest

from roost_server.machines.states import State
from roost_vm.link.messages.terminals import MAX_VIEWERS
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


async def test_the_size_is_that_of_whoever_typed_last(ada, attach):
    desktop = await attach(ada, cols=160, rows=40)
    phone = await attach(ada, cols=45, rows=30)
    await phone.send("resize", cols=50, rows=30)
    await phone.type("\x1b[I")
    await phone.gets("input_ack")
    assert phone.size == desktop.size == (160, 40)

    await phone.run("\x15stty size")
    assert "30 50" in phone.lines
    await desktop.gets("screen", cols=50, rows=30, reason="resize")

    await desktop.run("stty size")
    assert "40 160" in desktop.lines
    await phone.gets("screen", cols=160, rows=40, reason="resize")


@pytest.mark.parametrize("viewers", [0, 3])
async def test_a_query_is_answered_once_and_reaches_no_viewer(ada, attach, viewers):
    await ada.post("/api/v1/terminals", {"name": "main"})
    watching = [await attach(ada) for _ in range(viewers)]
    ask = r"stty -echo; printf '\e[c\e[5n'; read -rsd n got; printf 'got %q\n' $got"
    await ada.post("/api/v1/terminals/main/input", {"text": ask, "enter": True})

    async def answered():
        return r"got $'\E[?62;22c\E[0'" in (await ada.get("/api/v1/terminals/main/screen"))["text"]

    await eventually(answered)
    for viewer in watching:
        await viewer.shows("got $")
        assert b"\x1b[c" not in viewer.drawn


async def test_a_query_right_after_a_flood_is_answered_and_history_has_its_end(ada, attach):
    ask = r"stty -echo; seq -f 'line %g' 90000; printf '\e[6n'; read -rsd R got; printf 'got %q\n' $got"
    watching = await attach(ada)
    await watching.type(ask + "\r")
    await watching.shows(r"got $'\E[24;1'")

    text = (await ada.get("/api/v1/terminals/main/screen?history=10000"))["text"]
    assert "".join(f"line {n}\n" for n in range(80_001, 90_001)) + "got" in text


async def test_hints_say_when_a_password_is_being_read_and_what_has_been_echoed(ada, attach):
    viewer = await attach(ada)
    # Hints follow input and output, so a silent change of mode is missed if the shell is slow to make it.
    await viewer.type("read -sp Pass''word:; printf Name:; cat\r")
    await viewer.gets("echo", mode="hidden", seq=viewer.seq)

    await viewer.type("hunter2\r")
    await viewer.gets("echo", mode="line", seq=viewer.seq)
    await viewer.shows("Password:Name:")
    await viewer.type("visible")
    await viewer.gets("echo", mode="line", seq=viewer.seq)

    assert "Password:Name:visible" in viewer.lines
    await viewer.type("\x03")
    await viewer.gets("echo", mode="raw", seq=viewer.seq)


async def test_input_for_a_dead_terminal_never_runs_in_its_successor(ada, attach):
    old = await attach(ada)
    await old.type("echo last words; exit 3\r")
    assert (await old.gets("exit"))["status"] == 3
    assert await old.close_code() == 1000
    assert "last words" in old.lines
    assert (await ada.get("/api/v1/terminals"))[0]["exit_status"] == 3

    new = await attach(ada, viewer=old.fields["viewer"])
    await new.type("touch haunted\r", seq=0, incarnation=old.incarnation)
    await new.run("ls haunted")

    assert new.incarnation != old.incarnation
    await new.shows("No such file")


async def test_a_socket_outlives_a_sleep_and_only_input_wakes_the_machine(server, ada, attach):
    machine = await server.parts.machines.of(ada.id)
    viewer = await attach(ada)
    await viewer.run("kept=42")
    await machine.sleep()
    await viewer.gets("machine", state="asleep")

    await viewer.send("ack", bytes=viewer.received)
    await viewer.send("resize", cols=80, rows=24)
    await viewer.type("\x1b[O", seq=viewer.seq)
    await viewer.connect(wake=False)
    await viewer.send("ping", id=7)
    await viewer.gets("pong", id=7)
    assert (await ada.get("/api/v1/terminals"))[0]["name"] == "main"
    assert machine.state is State.ASLEEP

    for cycle in (1, 2):
        seq, command = viewer.seq, "echo $kept >> log\r"
        await viewer.type(command)
        assert (await viewer.gets("attached", count=cycle))["resumed"]
        await viewer.type(command, seq=seq)
        await viewer.run("seq 9000 | tail -n 3000 >&2; echo log: $(cat log)")
        assert "log:" + " 42" * cycle in viewer.lines
        await machine.sleep()


async def test_a_sleeping_machine_shows_its_last_screen_without_waking(server, ada, attach):
    machine = await server.parts.machines.of(ada.id)
    await (await attach(ada)).run("echo top-secret-$((6*7))")
    await machine.sleep()

    viewer = await attach(ada, wake=False, wait=False)

    await viewer.shows("top-secret-42")
    assert [each["type"] for each in viewer.messages] == ["machine", "screen"]
    assert viewer.messages[1]["reason"] == "saved"
    assert machine.state is State.ASLEEP
    assert not any(b"top-secret-42" in path.read_bytes() for path in server.state_dir.glob("roost.db*"))
    await viewer.send("wake")
    await viewer.gets("screen", reason="attach")
    await viewer.run("true")


async def test_after_a_cold_boot_the_same_socket_gets_a_new_shell(server, ada, attach):
    viewer = await attach(ada)
    old = viewer.incarnation
    await (await server.parts.machines.of(ada.id)).sleep(cold=True)
    await viewer.gets("machine", state="off")
    assert await ada.get("/api/v1/terminals") == []

    await viewer.type("touch haunted\r")

    assert (await viewer.gets("attached", count=2))["incarnation"] != old
    await viewer.type("touch haunted\r", seq=0, incarnation=old)
    await viewer.run("ls haunted")
    await viewer.shows("No such file")


async def test_limits_and_a_viewer_that_attaches_twice(ada, attach):
    viewers = [await attach(ada) for _ in range(MAX_VIEWERS)]

    extra = await attach(ada, wait=False)
    assert f"limit of {MAX_VIEWERS} viewers" in (await extra.gets("error"))["message"]
    assert await extra.close_code() == 4429

    await attach(ada, viewer=viewers[0].fields["viewer"])
    assert await viewers[0].close_code() == 4409


async def test_bad_messages_close_the_socket_with_a_reason_and_leave_the_terminal_alone(ada, attach):
    good = await attach(ada)
    for fields, code, words in [
        ({"version": 2}, 4400, "protocol 1, not 2"),
        ({"cols": 1001}, 4400, "at most 1000"),
        ({"terminal": "../x"}, 4400, "cannot name a terminal"),
        ({"terminal": "none", "create": False}, 4404, "The machine has main"),
        ({"machine": "nowhere"}, 4404, "machine"),
    ]:
        bad = await attach(ada, wait=False, **fields)
        assert words in (await bad.gets("error"))["message"]
        assert await bad.close_code() == code
    bad = await attach(ada)
    await bad.socket.send_bytes(b"\x01short")
    assert await bad.close_code() == 4400

    await good.send("from-a-later-version")
    await good.send("ack", bytes=2**53)
    await good.run("true")
