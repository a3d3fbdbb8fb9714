"""Reading a phrase such as "every weekday at 8", and working out when it next comes round."""

import calendar
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from roost_vm.errors import RoostError

MIN_INTERVAL_SECONDS = 60
EXAMPLES = (
    '"every weekday at 8", "every monday and friday at 6:30pm", "every 2 hours", "in 20 minutes", "tomorrow at 9"'
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_SETS = {"day": range(7), "weekday": range(5), "weekend": range(5, 7)}
_UNIT_SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86400, "week": 604800}
_SPAN = re.compile(rf"(every|in) (?:(\d{{1,4}}|an?) ?)?({'|'.join(_UNIT_SECONDS)})s?")
_CLOCK = re.compile(r"(\d{1,2})(?:[:.](\d\d))? ?(?:([ap])\.?m\.?)?")
_MONTHLY = re.compile(r"every month on the (\d{1,2})(?:st|nd|rd|th)?")
_LIST = re.compile(r",? and |, ?")
_ALIASES = {"daily": "every day", "hourly": "every hour", "noon": "12:00", "midnight": "0:00"}


@dataclass(frozen=True)
class Interval:
    start: float
    seconds: int
    repeats: bool

    def next_after(self, now: float) -> float | None:
        steps = max(0, int((now - self.start) // self.seconds)) + 1
        return self.start + steps * self.seconds if self.repeats or steps == 1 else None


@dataclass(frozen=True)
class Calendar:
    zone: ZoneInfo
    on: Callable[[date], bool]
    times: list[time]

    def next_after(self, now: float) -> float:
        """A time that the clocks skip comes as much later; one that they repeat comes once."""
        today = datetime.fromtimestamp(now, self.zone).date()
        days = filter(self.on, (today + timedelta(days) for days in itertools.count()))
        moments = (sorted(datetime.combine(day, at, self.zone).timestamp() for at in self.times) for day in days)
        return next(moment for moment in itertools.chain.from_iterable(moments) if moment > now)


@dataclass(frozen=True)
class Moments:
    moments: list[float]

    def next_after(self, now: float) -> float | None:
        return min((moment for moment in self.moments if moment > now), default=None)


def parse(phrase: str, zone: ZoneInfo, set_at: float) -> Interval | Calendar | Moments:
    """`set_at` is when the phrase was said, which "in an hour" and "tomorrow" count from."""
    words = " ".join(_ALIASES.get(word, word) for word in phrase.lower().split())
    try:
        if span := _SPAN.fullmatch(words):
            return _interval(span[1] == "every", span[2] or "1", span[3], set_at)
        days, at, clocks = f" {words}".rpartition(" at ")
        if not at:
            raise ValueError(words)
        return _on_days(days.strip(), [_time(clock) for clock in _LIST.split(clocks)], zone, set_at)
    except (ValueError, OverflowError):
        raise RoostError(f"{phrase!r} is not a time that roost can read. Try one like {EXAMPLES}.") from None


def _interval(repeats: bool, count: str, unit: str, set_at: float) -> Interval:
    seconds = (int(count) if count.isdigit() else 1) * _UNIT_SECONDS[unit]
    if seconds < (MIN_INTERVAL_SECONDS if repeats else 1):
        raise RoostError("That is too soon. A schedule can repeat once a minute at most.")
    return Interval(set_at, seconds, repeats)


def _on_days(days: str, times: list[time], zone: ZoneInfo, set_at: float) -> Calendar | Moments:
    if monthly := _MONTHLY.fullmatch(days):
        if not 1 <= (number := int(monthly[1])) <= 31:
            raise ValueError(days)
        return Calendar(zone, lambda day: day.day == min(number, calendar.monthrange(day.year, day.month)[1]), times)
    days = days.removeprefix("on ")
    today = datetime.fromtimestamp(set_at, zone).date()
    if days in ("today", "tomorrow") or days[:1].isdigit():
        day = date.fromisoformat(days) if days[0].isdigit() else today + timedelta(days == "tomorrow")
        return Moments([datetime.combine(day, at, zone).timestamp() for at in times])
    names = _LIST.split(days.removeprefix("every ") or "day")
    weekdays = {number for name in names for number in _weekdays(name)}
    if days.startswith("every ") or days.endswith(("days", "weekends")):
        return Calendar(zone, lambda day: day.weekday() in weekdays, times)
    each_once = [{number} for number in weekdays] if days else [weekdays]
    return Moments([_next_on(numbers, at, zone, set_at) for numbers in each_once for at in times])


def _next_on(weekdays: set[int], at: time, zone: ZoneInfo, now: float) -> float:
    return Calendar(zone, lambda day: day.weekday() in weekdays, [at]).next_after(now)


def _weekdays(name: str) -> range:
    if (name := name.removesuffix("s")) in _DAY_SETS:
        return _DAY_SETS[name]
    for number, weekday in enumerate(_WEEKDAYS):
        if len(name) >= 3 and weekday.startswith(name):
            return range(number, number + 1)
    raise ValueError(name)


def _time(clock: str) -> time:
    if not (parts := _CLOCK.fullmatch(clock)) or (parts[3] and not 1 <= int(parts[1]) <= 12):
        raise ValueError(clock)
    hour = int(parts[1]) % 12 + 12 * (parts[3] == "p") if parts[3] else int(parts[1])
    return time(hour, int(parts[2] or 0))
