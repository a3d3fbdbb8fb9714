"""The timeline's periods in a user's time zone. The names of one level's periods sort in the order of time."""

from datetime import UTC, date, datetime, timedelta, tzinfo

LEVELS = ("raw", "hourly", "daily", "weekly", "monthly")
RAW_STAMP = "%Y-%m-%dT%H%M%SZ"
"""Raw entries are named in UTC, so a change of time zone cannot reorder them."""
GRACE = timedelta(minutes=15)
"""A period counts as finished this long after its end, when its last turn has been recorded."""
_THURSDAY = 4


def period_of(level: str, source: str, zone: tzinfo) -> str | None:
    """The period of `level` that holds the note named `source`, one level down. None if the name is not a period's.

    Weeks are ISO weeks, and a week belongs to the month that has its Thursday.
    """
    try:
        match level:
            case "hourly":
                moment = datetime.strptime(source[: source.index("Z") + 1], RAW_STAMP).replace(tzinfo=UTC)
                return f"{moment.astimezone(zone):%Y-%m-%dT%H}"
            case "daily":
                return f"{datetime.strptime(source, '%Y-%m-%dT%H'):%Y-%m-%d}"
            case "weekly":
                return f"{datetime.strptime(source, '%Y-%m-%d'):%G-W%V}"
            case _:
                year, week = source.split("-W")
                return f"{date.fromisocalendar(int(year), int(week), _THURSDAY):%Y-%m}"
    except (ValueError, OverflowError):
        return None


def open_periods(now: datetime, zone: tzinfo) -> dict[str, str]:
    """Each level's period that has not finished. Every earlier one has."""
    name, current = f"{(now - GRACE).astimezone(UTC):{RAW_STAMP}}", {}
    for level in LEVELS[1:]:
        name = current[level] = period_of(level, name, zone) or ""
    return current
