"""The viewer behind `roost attach` and SSH: what it keeps, what it withholds, and what it draws."""

from roost_server.terminals.display import Display
from roost_server.terminals.outbox import LONG_OUTAGE_SECONDS, PendingInput
from roost_vm.link.messages.terminals import INPUT_WINDOW_BYTES, Attached, History, Input, Kind, Screen


def attached(incarnation=1, seq=0):
    return Attached("main", incarnation, seq, resumed=True, read_only=False, title="")


def after_outage(seconds, answer):
    outbox = PendingInput()
    outbox.attached(attached())
    outbox.add(b"ls\rrm x\r")
    outbox.take()
    outbox.connection_lost(since=100)
    assert outbox.take() is None
    outbox.connected(100 + seconds)
    return outbox, outbox.attached(answer)


def test_after_a_short_outage_what_the_terminal_lacks_is_sent_again():
    outbox, withheld = after_outage(5, attached(seq=3))
    assert (withheld, outbox.take()) == (b"", Input(1, 3, b"rm x\r"))


def test_after_a_long_outage_it_is_withheld():
    outbox, withheld = after_outage(LONG_OUTAGE_SECONDS, attached(seq=3))
    assert (withheld, outbox.take()) == (b"rm x\r", None)
    assert not outbox.in_doubt
    outbox.add(b"y")
    assert outbox.take() == Input(1, 3, b"y")


def test_input_for_a_terminal_that_died_is_withheld():
    outbox, withheld = after_outage(1, attached(incarnation=2))
    assert (withheld, outbox.take()) == (b"ls\rrm x\r", None)
    assert outbox.in_doubt


def test_a_paste_goes_out_a_window_at_a_time():
    outbox = PendingInput()
    outbox.add(bytes(2 * INPUT_WINDOW_BYTES))
    outbox.attached(attached())
    assert sum(len(frame.data) for frame in iter(outbox.take, None)) == INPUT_WINDOW_BYTES
    outbox.acked(10)
    assert outbox.take() == Input(1, INPUT_WINDOW_BYTES, bytes(10))


def test_the_users_own_history_is_erased_only_to_mend_a_gap():
    display, redraws = Display(), []
    for reason in ("attach", "lag"):
        display.screen(Screen(1, 50, 80, 24, 1, 100, reason), 24)
        display.frame(Kind.SCREEN, b"s")
        assert display.lacks_history
        display.history(History(80, 24, 3))
        assert display.frame(Kind.HISTORY, b"ol") == b""
        assert display.frame(Kind.OUTPUT, b"new") == b"new"
        redraws.append(display.frame(Kind.HISTORY, b"d"))
        assert (display.offset, display.lacks_history) == (53, False)
    assert [(b"\x1b[3J" in drawn, drawn.endswith(b"oldnew")) for drawn in redraws] == [(False, True), (True, True)]
