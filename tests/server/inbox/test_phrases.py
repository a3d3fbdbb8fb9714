"""Reading schedules."""

import contextlib
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.inbox.phrases import parse
from roost_vm.errors import RoostError

ZONE = ZoneInfo("Europe/Berlin")
FRIDAY = "2027-03-26 09:00"
"""The clocks go forward on the Sunday after it."""


def times(phrase, start=FRIDAY, count=3):
    now = datetime.fromisoformat(start).replace(tzinfo=ZONE).timestamp()
    plan, found = parse(phrase, ZONE, now), []
    while len(found) < count and (now := plan.next_after(now)):
        found.append(f"{datetime.fromtimestamp(now, ZONE):%m-%d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("every weekday at 8", ["03-29 08:00", "03-30 08:00", "03-31 08:00"]),
        ("  Daily at 2:30 ", ["03-27 02:30", "03-28 03:30", "03-29 02:30"]),
        ("every Tues and thurs at 6:30pm", ["03-30 18:30", "04-01 18:30", "04-06 18:30"]),
        ("on weekends at noon and 12am", ["03-27 00:00", "03-27 12:00", "03-28 00:00"]),
        ("every month on the 31st at 9.15", ["03-31 09:15", "04-30 09:15", "05-31 09:15"]),
        ("every 90 minutes", ["03-26 10:30", "03-26 12:00", "03-26 13:30"]),
        ("in an hour", ["03-26 10:00"]),
        ("tomorrow at 9 a.m.", ["03-27 09:00"]),
        ("at 8", ["03-27 08:00"]),
        ("monday at 17:00", ["03-29 17:00"]),
        ("on 2027-12-24 at 18", ["12-24 18:00"]),
        ("today at 8", []),
    ],
)
def test_phrases(phrase, expected):
    assert times(phrase) == expected


def test_a_time_that_the_clocks_repeat_comes_once():
    assert times("every day at 2:30", "2027-10-30 12:00", 2) == ["10-31 02:30", "11-01 02:30"]


@pytest.mark.parametrize(
    "phrase", ["", "soon", "every day at 25", "at 13pm", "every 5 seconds", "every blursday at 8", "2027-02-30 at 8"]
)
def test_what_cannot_be_read_is_refused(phrase):
    with pytest.raises(RoostError):
        times(phrase)


WORDS = ["every", "in", "at", "on", "and", "day", "month", "the", "0", "8", "31", "9999", "weeks", "9999-12-31", "mon"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6))
def test_any_words_are_refused_or_give_a_later_time(words):
    with contextlib.suppress(RoostError):
        assert (parse(" ".join(words), ZONE, 1e9).next_after(1e9) or 2e9) > 1e9
