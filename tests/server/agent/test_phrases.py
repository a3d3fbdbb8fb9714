"""Reading schedules."""

import contextlib
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.agent.phrases import parse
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
        ("tomorrow 9am", ["03-27 09:00"]),
        ("9:30 pm tomorrow", ["03-27 21:30"]),
        ("Tomorrow, 9 AM.", ["03-27 09:00"]),
        ("tomorrow 7", ["03-27 07:00"]),
        ("tomorrow", ["03-27 09:00"]),
        ("tomorrow evening", ["03-27 18:00"]),
        ("tomorrow morning at 7", ["03-27 07:00"]),
        ("the day after tomorrow at 8", ["03-28 08:00"]),
        ("this afternoon", ["03-26 15:00"]),
        ("tonight at 8", ["03-26 20:00"]),
        ("tonight at midnight", ["03-27 00:00"]),
        ("5pm", ["03-26 17:00"]),
        ("at five o'clock in the afternoon", ["03-26 17:00"]),
        ("friday 17:00", ["03-26 17:00"]),
        ("next friday 17:00", ["04-02 17:00"]),
        ("2030-12-24 18:00", ["12-24 18:00"]),
        ("2030-12-24T18:00:00", ["12-24 18:00"]),
        ("Dec 24, 6pm", ["12-24 18:00"]),
        ("on the 1st of March 2028 at 7", ["03-01 07:00"]),
        ("in 1h30m", ["03-26 10:30"]),
        ("in 2 hours and 15 minutes", ["03-26 11:15"]),
        ("in half an hour", ["03-26 09:30"]),
        ("two hours from now", ["03-26 11:00"]),
        ("in 3 days at 8", ["03-29 08:00"]),
        ("every day 8:00", ["03-27 08:00", "03-28 08:00", "03-29 08:00"]),
        ("8am daily", ["03-27 08:00", "03-28 08:00", "03-29 08:00"]),
        ("at 8 and 20 each day", ["03-26 20:00", "03-27 08:00", "03-27 20:00"]),
        ("every morning", ["03-27 09:00", "03-28 09:00", "03-29 09:00"]),
        ("nightly at 11", ["03-26 23:00", "03-27 23:00", "03-28 23:00"]),
        ("every monday", ["03-29 09:00", "04-05 09:00", "04-12 09:00"]),
        ("monday evenings", ["03-29 18:00", "04-05 18:00", "04-12 18:00"]),
        ("weekly on monday at 8", ["03-29 08:00", "04-05 08:00", "04-12 08:00"]),
        ("every other monday", ["03-29 09:00", "04-12 09:00", "04-26 09:00"]),
        ("every 2 days at 10", ["03-26 10:00", "03-28 10:00", "03-30 10:00"]),
        ("weekdays and saturday at 9", ["03-27 09:00", "03-29 09:00", "03-30 09:00"]),
        ("tuesdays and thurs at 9", ["03-30 09:00", "04-01 09:00", "04-06 09:00"]),
        ("every mon-fri at 9", ["03-29 09:00", "03-30 09:00", "03-31 09:00"]),
        ("saturday to monday 9am", ["03-27 09:00", "03-28 09:00", "03-29 09:00"]),
        ("every mon/wed/fri @ 7", ["03-29 07:00", "03-31 07:00", "04-02 07:00"]),
        ("every day except sunday at 8", ["03-27 08:00", "03-29 08:00", "03-30 08:00"]),
        ("monthly", ["04-26 09:00", "05-26 09:00", "06-26 09:00"]),
        ("on the 1st and 15th of every month", ["04-01 09:00", "04-15 09:00", "05-01 09:00"]),
        ("last day of the month at 17", ["03-31 17:00", "04-30 17:00", "05-31 17:00"]),
        ("first monday of each month", ["04-05 09:00", "05-03 09:00", "06-07 09:00"]),
        ("every year on dec 24", ["12-24 09:00"] * 3),
        ("every 30m", ["03-26 09:30", "03-26 10:00", "03-26 10:30"]),
        ("every 4 hours from 9am to 5pm on weekdays", ["03-26 13:00", "03-26 17:00", "03-29 09:00"]),
        ("0 9 * * 1-5", ["03-29 09:00", "03-30 09:00", "03-31 09:00"]),
        ("*/20 9 * mar fri-sun", ["03-26 09:20", "03-26 09:40", "03-27 09:00"]),
        ("0 0 1 * 0", ["03-28 00:00", "04-01 00:00", "04-04 00:00"]),
    ],
)
def test_phrases(phrase, expected):
    assert times(phrase) == expected


def test_a_time_that_the_clocks_repeat_comes_once():
    assert times("every day at 2:30", "2027-10-30 12:00", 2) == ["10-31 02:30", "11-01 02:30"]


def test_days_in_the_plural_repeat_for_ever():
    assert len(times("weekdays and saturday at 9", count=20)) == 20


@pytest.mark.parametrize(
    "phrase",
    [
        *("", "soon", "every day at 25", "at 13pm", "every 5 seconds", "every blursday at 8", "2027-02-30 at 8"),
        *("every", "on", "every 5", "in 20", "3/4 at 9", "every 3 months", "every 0 days at 9", "every tomorrow"),
        *("friday night at 1", "tomorrow 9am pst", "every hour from 9 to 5", "0 9 30 2 *", "60 * * * *", "*/0 * * * *"),
    ],
)
def test_what_cannot_be_read_is_refused(phrase):
    with pytest.raises(RoostError):
        times(phrase)


WORDS = ["every", "in", "at", "on", "and", "day", "month", "the", "0", "8", "31", "9999", "weeks", "9999-12-31", "mon"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=6))
def test_no_words_raise_anything_but_a_refusal(words):
    with contextlib.suppress(RoostError):
        parse(" ".join(words), ZONE, 1e9).next_after(1e9)


DAYS = {"day": range(7), "weekday": range(5), "monday": [0], "saturday and sunday": [5, 6]}


@given(st.sampled_from(list(DAYS)), st.integers(4, 23), st.integers(0, 59), st.integers(10**9, 2 * 10**9))
def test_a_weekly_phrase_gives_the_first_such_time_after_any_moment(days, hour, minute, now):
    plan, start = parse(f"every {days} at {hour:02}:{minute:02}", ZONE, now), datetime.fromtimestamp(now, ZONE)
    week = (start.replace(hour=hour, minute=minute, second=0) + timedelta(ahead) for ahead in range(15))
    first, second, *_ = (each.timestamp() for each in week if each > start and each.weekday() in DAYS[days])
    assert (plan.next_after(now), plan.next_after(first)) == (first, second)


@given(st.integers(1, 999), st.integers(0, 10**7))
def test_an_interval_keeps_to_its_start_however_late_it_is_asked(minutes, late):
    step = 60 * minutes
    moment = parse(f"every {minutes} minutes", ZONE, 1e9).next_after(1e9 + late) - 1e9
    assert (moment % step, late < moment <= late + step) == (0, True)
