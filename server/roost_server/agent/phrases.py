"""Reading a phrase such as "every weekday at 8", and working out when it next comes round."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

from roost_vm.errors import RoostError

Days: TypeAlias = Callable[[date], bool]

MIN_INTERVAL_SECONDS = 60
HORIZON_DAYS = 8 * 366
"""The longest wait for a 29 February."""
EXAMPLES = (
    '"every weekday at 8", "mondays and fridays 6:30pm", "every 2 hours", "in 20 minutes", "tomorrow 9am", '
    '"24 december at 18:00", "0 9 * * 1-5"'
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_DAY_SETS = {"day": range(7), "weekday": range(5), "weekend": range(5, 7)}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_USUAL_HOURS = {"": 9, "morning": 9, "afternoon": 15, "evening": 18, "night": 21}
"""By part of the day, for a phrase that names no time."""
_SMALL_HOURS = 5
_SPELLINGS = {
    r"[.!]$|\bo['\u2019]?clock\b|^(?:remind me|once(?! an?\b)) ": "",
    r"(?<![a-z])([ap])\.?m\b\.?": r"\1m",
    r"(\d{4}-\d\d-\d\d)t": r"\1 ",
    r"@": " at ",
    r"&": " and ",
    r"\b(?:each|once (?:an?|per|every))\b": "every",
    r"\b(?:daily|everyday)\b": "every day",
    r"\b(hour|night|week|month|year)ly\b": r"every \1",
    r"\b(?:work|working |business |week )day": "weekday",
    r"\b(?:12 )?(?:noon|midday)\b": "12:00",
    r"\b(?:12 )?midnight\b": "0:00",
    r"\b(?:half an|(?:a )?half)[ -]hour\b": "30 minutes",
    r"\bevery other\b": "every 2",
    r"^(.*) from now\b": r"in \1",
    r"\b(?:the )?day after tomorrow\b": "in 2 days",
    r"\bnext week$": "in 1 week",
    **{rf"\b{word}\b": str(number) for number, word in enumerate(_NUMBERS, 1)},
    **{rf"\b{word}(?= \w*day| of|$)": f"{n}th" for n, word in enumerate(("first", "second", "third", "fourth"), 1)},
}
_FILLER = r"\b(?:on|the|this)\b|^[ ,]+|[ ,]+$"
_LIST = r",? and |, ?"
_LENGTH = (
    r"(?:(\d{1,4}(?:\.\d+)?|an?) ?)?((?:second|sec|minute|min|hour|hr|day|week)s?|(?:(?<=\d)|(?<=\d ))[smhdw])(?![a-z])"
)
_SPAN = rf"{_LENGTH}(?:(?:{_LIST}| )?(?=\d){_LENGTH}){{0,3}}"
_CLOCK = r"(\d{1,2})(?:[:.](\d\d)(?::00)?)? ?([ap]m)?"
_PLAINLY_CLOCK = r"(?:\d{1,2}(?:[:.]\d\d)? ?[ap]m|\d{1,2}:\d\d(?::00)?)"
_CLOCKS = (
    rf"\bat {_CLOCK}(?:(?:{_LIST})(?:at )?{_CLOCK})*(?![^ ,])",
    rf"(?<![^ ,]){_PLAINLY_CLOCK}(?:(?:{_LIST}){_PLAINLY_CLOCK})*(?![^ ,])",
    r"(?:(?<=day )|(?<=days )|(?<=tomorrow ))\d{1,2}(?:\.\d\d)?$",
)
_NTH = r"(?:\d{1,2}(?:st|nd|rd|th)?|last)"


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
    on: Days
    times: list[time]

    def next_after(self, now: float) -> float | None:
        """A time that the clocks skip comes as much later; one that they repeat comes once."""
        today = datetime.fromtimestamp(now, self.zone).date()
        for day in filter(self.on, (today + timedelta(days) for days in range(HORIZON_DAYS))):
            if moment := _on_date(day, self.times, self.zone).next_after(now):
                return moment
        return None


@dataclass(frozen=True)
class Moments:
    moments: list[float]

    def next_after(self, now: float) -> float | None:
        return min((moment for moment in self.moments if moment > now), default=None)


def parse(phrase: str, zone: ZoneInfo, set_at: float) -> Interval | Calendar | Moments:
    """`set_at` is when the phrase was said, which "in an hour" and "tomorrow" count from."""
    words = " ".join(phrase.lower().split())
    try:
        plan = _cron(words, zone) if re.fullmatch(r"([\d*,/-]+ ){3}\S+ \S+", words) else _read(words, zone, set_at)
        if isinstance(plan, Calendar) and plan.next_after(set_at) is None:
            raise RoostError(f"{phrase!r} names a day that does not come in the next {HORIZON_DAYS // 366} years.")
    except (ValueError, ArithmeticError):
        raise RoostError(f"{phrase!r} is not a time that roost can read. Try one like {EXAMPLES}.") from None
    return plan


def _read(words: str, zone: ZoneInfo, set_at: float) -> Interval | Calendar | Moments:
    if span := re.fullmatch(rf"(every|in) ({_SPAN})", words) or re.fullmatch(rf"(every|in) ({_SPAN})", _plain(words)):
        return Interval(set_at, _seconds(span[2], repeats=span[1] == "every"), span[1] == "every")
    days, times = _all_day_long(_plain(words)) or _times_of_day(_plain(words))
    days = " ".join(re.sub(_FILLER, " ", days).split())
    today = datetime.fromtimestamp(set_at, zone).date()
    if on := _monthly(days, today) or _every_few(days, today):
        return Calendar(zone, on, times)
    if (dated := _date(days.removeprefix("every year ").removeprefix("every "), today)) is None:
        return _weekly(days, times, zone, set_at)
    if not days.startswith("every "):
        return _on_date(dated, times, zone)
    if not re.fullmatch(rf"every (?:year )?(?:{_NTH} (?:of )?[a-z]+|[a-z]+ {_NTH})", days):
        raise ValueError(days)
    return Calendar(zone, lambda day: (day.month, day.day) == (dated.month, dated.day), times)


def _plain(words: str) -> str:
    """With one spelling for each thing that has several."""
    for pattern, spelling in _SPELLINGS.items():
        words = " ".join(re.sub(pattern, spelling, words).split())
    return words


def _seconds(span: str, repeats: bool) -> int:
    lengths = re.findall(_LENGTH, span)
    seconds = round(sum(float(count.strip("an") or 1) * _UNIT_SECONDS[unit[0]] for count, unit in lengths))
    if seconds < (MIN_INTERVAL_SECONDS if repeats else 1):
        raise RoostError("That is too soon. A schedule can repeat once a minute at most.")
    return seconds


def _all_day_long(words: str) -> tuple[str, list[time]] | None:
    """The days and times of "every 2 hours from 9 to 17 on weekdays"."""
    if not (span := re.match(rf"every ({_SPAN})", words)) or (step := _seconds(span[1], True)) >= _UNIT_SECONDS["d"]:
        return None
    days, first, last = words[span.end() :], time.min, time.max
    if window := re.search(
        r"(?:from |between )?(\d[\d:]* ?(?:[ap]m)?)(?: to | and | until | ?- ?)(\d\S*(?: [ap]m)?)", days
    ):
        days, first, last = days.replace(window[0], ""), _time(window[1]), _time(window[2])
    start, end = (3600 * each.hour + 60 * each.minute for each in (first, last))
    if end <= start or step % 60:
        raise ValueError(words)
    times = [time(second // 3600, second // 60 % 60) for second in range(start, end + 1, step)]
    return f"every {days.strip().removeprefix('every ') or 'day'}", times


def _times_of_day(words: str) -> tuple[str, list[time]]:
    """The times that the words name, and what is left of the words."""
    part, clocks = "", []
    if found := re.search(r"\b(?:in the |at )?(to)?(morning|afternoon|evening|night)(s?)\b", words):
        part = found[2]
        words = words.replace(found[0], "today" if found[1] else "").replace("this ", "today " * (not found[1]), 1)
        words = " ".join(f"{'every' * bool(found[3] and 'every' not in words)} {words}".split())
    if found := next(filter(None, (re.search(pattern, words) for pattern in _CLOCKS)), None):
        words, clocks = words.replace(found[0], " "), re.split(_LIST, found[0].replace("at ", ""))
    words = " ".join(words.split())
    if words == "every" and part:
        words = "every day"
    if not (part or clocks or re.sub(_FILLER, "", words).strip()):
        raise ValueError(words)
    times = [_time(clock, part) for clock in clocks] or [time(_USUAL_HOURS[part])]
    if part == "night" and words != "every day" and any(each.hour < _SMALL_HOURS for each in times):
        # These are on the day after the one that is named.
        if words not in ("", "today"):
            raise ValueError(words)
        words = ""
    return words, times


def _time(clock: str, part: str = "") -> time:
    if not (parts := re.fullmatch(_CLOCK, clock.strip())) or (parts[3] and not 1 <= int(parts[1]) <= 12):
        raise ValueError(clock)
    hour, half = int(parts[1]), parts[3]
    if not half and part and 1 <= hour <= 12:
        half = "am" if part == "morning" or (part == "night" and hour % 12 < _SMALL_HOURS) else "pm"
    return time(hour % 12 + 12 * (half == "pm") if half else hour, int(parts[2] or 0))


def _on_date(day: date, times: list[time], zone: ZoneInfo) -> Moments:
    return Moments([datetime.combine(day, at, zone).timestamp() for at in times])


def _date(words: str, today: date) -> date | None:
    if words in ("today", "tomorrow"):
        return today + timedelta(words == "tomorrow")
    if later := re.fullmatch(r"in (\d{1,4}|an?) (day|week)s?", words):
        return today + timedelta(seconds=_seconds(f"{later[1]} {later[2]}", False))
    if re.fullmatch(r"\d{4}[\dw/-]+", words):
        return date.fromisoformat(words.replace("/", "-"))
    number, month, year = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<month>[a-z]+)\.?", r"(?:,? (?P<year>\d{4}))?"
    if not (
        found := re.fullmatch(f"{number} (?:of )?{month}{year}", words)
        or re.fullmatch(f"{month} {number}{year}", words)
    ):
        return None
    named = _named(found["month"], _MONTHS) + 1, int(found["day"])
    return date(int(found["year"] or today.year + (named < (today.month, today.day))), *named)


def _monthly(words: str, today: date) -> Days | None:
    """A month that is too short for the day uses its last."""
    words = re.sub(r"^(?:every )?(.+?) (?:of (?:every )?|every )month$", r"every month \1", words)
    if words == "every month":
        words += f" {today.day}"
    if not (found := re.fullmatch(rf"every month (?:day )?({_NTH}(?:(?:{_LIST}){_NTH})*)(?: ([a-z]+))?", words)):
        return None
    numbers = [31 if each == "last" else int(each.rstrip("stndrh")) for each in re.split(_LIST, found[1])]
    weekday = None if found[2] in (None, "day") else _named(found[2], _WEEKDAYS)
    if not all(1 <= number <= (31 if weekday is None else 5) or number == 31 for number in numbers):
        raise ValueError(words)

    def on(day: date) -> bool:
        month = range(1, calendar.monthrange(day.year, day.month)[1] + 1)
        fitting = [each for each in month if weekday in (None, day.replace(day=each).weekday())]
        return any(day.day == fitting[min(number, len(fitting)) - 1] for number in numbers)

    return on


def _every_few(words: str, today: date) -> Days | None:
    """Every few days or weeks, counted from the day that it was said."""
    words = re.sub(r"^(.+) (every (?:\d+ )?weeks?)$", r"\2 \1", words)
    if found := re.fullmatch(r"every (\d{1,3}) days?", words):
        days = int(found[1])
        return lambda day: (day - today).days % days == 0
    if not (found := re.fullmatch(r"every (?:(\d{1,2}) )?weeks?(?: (.+))?|every (\d{1,2}) ([a-z]+day)", words)):
        return None
    weeks, names = int(found[1] or found[3] or 1), found[2] or found[4]
    weekdays = _weekdays(names) if names else {today.weekday()}
    return lambda day: day.weekday() in weekdays and (day - today).days // 7 % weeks == 0


def _weekly(words: str, times: list[time], zone: ZoneInfo, set_at: float) -> Calendar | Moments:
    names = words.removeprefix("next ").removeprefix("every ")
    weekdays = _weekdays(names or "day")
    if re.search(r"^every |days\b|weekends\b|-| to | thr", words):
        return Calendar(zone, lambda day: day.weekday() in weekdays, times)
    if words.startswith("next "):
        set_at = datetime.combine(datetime.fromtimestamp(set_at, zone), time.max, zone).timestamp()

    def first(numbers: set[int], at: time) -> float:
        return Calendar(zone, lambda day: day.weekday() in numbers, [at]).next_after(set_at) or set_at

    each_once = [{number} for number in weekdays] if names else [weekdays]
    return Moments([first(numbers, at) for numbers in each_once for at in times])


def _weekdays(words: str) -> set[int]:
    names, _, excepted = words.partition(" except ")
    numbers: set[int] = set()
    for name in re.split(rf"(?:{_LIST})(?:every )?|[/ ]", re.sub(r" ?- ?| (?:to|through|thru) ", "-", names)):
        if name.removesuffix("s") in _DAY_SETS:
            numbers.update(_DAY_SETS[name.removesuffix("s")])
        else:
            start, dash, end = name.partition("-")
            first, last = _named(start, _WEEKDAYS), _named(end if dash else start, _WEEKDAYS)
            numbers.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return numbers - _weekdays(excepted) if excepted else numbers


def _named(name: str, names: Sequence[str]) -> int:
    """Its place among the names, which three letters are enough to tell apart."""
    name = name.removesuffix("s")
    return [len(name) >= 3 and each.startswith(name) for each in names].index(True)


def _cron(words: str, zone: ZoneInfo) -> Calendar:
    minute, hour, number, month, weekday = words.split()
    weekday = re.sub(r"[a-z]+", lambda name: str((_named(name[0], _WEEKDAYS) + 1) % 7), weekday.replace("-sun", "-7"))
    month = re.sub(r"[a-z]+", lambda name: str(_named(name[0], _MONTHS) + 1), month)
    numbers, months = _cron_field(number, 1, 31), _cron_field(month, 1, 12)
    weekdays = {each % 7 for each in _cron_field(weekday, 0, 7)}
    # As in cron, a day that fits either field will do when both name days.
    enough = all if number.startswith("*") or weekday.startswith("*") else any
    return Calendar(
        zone,
        lambda day: day.month in months and enough((day.day in numbers, day.isoweekday() % 7 in weekdays)),
        [time(hours, minutes) for hours in _cron_field(hour, 0, 23) for minutes in _cron_field(minute, 0, 59)],
    )


def _cron_field(field: str, least: int, most: int) -> set[int]:
    numbers: set[int] = set()
    for item in field.split(","):
        if not (parts := re.fullmatch(r"(?:\*|(\d+)(?:-(\d+))?)(?:/(\d+))?", item)):
            raise ValueError(field)
        first = int(parts[1] or least)
        last = int(parts[2] or (first if parts[1] and not parts[3] else most))
        if not least <= first <= last <= most:
            raise ValueError(field)
        numbers.update(range(first, last + 1, int(parts[3] or 1)))
    return numbers
