"""Replacing the notes of a finished period with one summary. The host asks what is due, and brings the model's text.

A summary lists a digest of each source in it. So a run that was cut anywhere can be repeated: sources that a summary
already holds are only removed, and a late or changed one is summarised together with the earlier summary.
"""

import hashlib
from datetime import datetime, tzinfo
from itertools import pairwise

from roost_harness.memory.notebook import Notebook, write_file
from roost_harness.memory.notes import Note, compose, name_of
from roost_harness.memory.periods import LEVELS, open_periods, period_of
from roost_harness.memory.repository import Repository
from roost_vm.link.messages.memory import MAX_SUMMARY_INPUT_CHARS, Summary, SummaryJob

MAX_SOURCES = 200


def next_job(repository: Repository, now: datetime, zone: tzinfo) -> SummaryJob | None:
    """Do whatever needs no model, and return the first thing that does: the finest level's oldest period."""
    while due := _first_due(Notebook(repository.root), now, zone):
        level, period, earlier, sources = due
        held = set(earlier.listed("sources"))
        if summarised := [note for note in sources if digest(note) in held]:
            repository.commit(f"Summarise {period}")
            _remove(repository, period, summarised)
        elif level != "hourly" and len(sources) == 1 and not earlier.text:
            apply(repository, Summary(level, period, [digest(sources[0])], sources[0].body))
        else:
            return _job(level, period, earlier, sources)
    return None


def apply(repository: Repository, summary: Summary) -> None:
    """Commit the summary, and then remove its sources. If one has changed or gone since it was read, do neither."""
    notebook = Notebook(repository.root)
    below = LEVELS[LEVELS.index(summary.level) - 1]
    sources = [note for note in notebook.notes(f"timeline/{below}/") if digest(note) in summary.sources]
    earlier = _summary_of(notebook, summary.level, summary.period)
    if set(summary.sources) - {digest(earlier), *map(digest, sources)}:
        return
    # Links to a day or a week go on working through these.
    names = [name for note in sources if below in ("daily", "weekly") for name in (note.name, *note.listed("aliases"))]
    aliases = sorted({*earlier.listed("aliases"), *names})
    held = [*earlier.listed("sources"), *map(digest, sources)]
    write_file(notebook.root / earlier.path, compose(summary.period, "summary", summary.text, aliases, sources=held))
    repository.commit(f"Summarise {summary.period}")
    _remove(repository, summary.period, sources)


def _first_due(notebook: Notebook, now: datetime, zone: tzinfo) -> tuple[str, str, Note, list[Note]] | None:
    current = open_periods(now, zone)
    for below, level in pairwise(LEVELS):
        paths = [path for path in notebook.paths if path.startswith(f"timeline/{below}/")]
        periods = {path: period for path in paths if (period := period_of(level, name_of(path), zone))}
        if (oldest := min(periods.values(), default=current[level])) < current[level]:
            sources = [notebook.note(path) for path, period in periods.items() if period == oldest]
            return level, oldest, _summary_of(notebook, level, oldest), sources
    return None


def _summary_of(notebook: Notebook, level: str, period: str) -> Note:
    """Empty if there is none yet."""
    place = notebook.place_of(f"timeline/{level}/{period}")
    return notebook.note(place or f"timeline/{level}/{period}.md")


def _job(level: str, period: str, earlier: Note, sources: list[Note]) -> SummaryJob:
    """As many sources as fit one request; the rest join the summary in later ones."""
    half = MAX_SUMMARY_INPUT_CHARS // 2 - 1000
    text = f"## The summary so far\n{earlier.body[:half]}\n\n" if earlier.text else ""
    digests: list[str] = []
    for note in sources[:MAX_SOURCES]:
        part = f"## {note.name}\n{note.body[:half]}\n\n"
        if digests and len(text) + len(part) > MAX_SUMMARY_INPUT_CHARS:
            break
        text += part
        digests.append(digest(note))
    return SummaryJob(level, period, [*digests, digest(earlier)] if earlier.text else digests, text)


def _remove(repository: Repository, period: str, sources: list[Note]) -> None:
    for note in sources:
        (repository.root / note.path).unlink()
    repository.commit(f"Remove what the summary of {period} replaces")


def digest(note: Note) -> str:
    return hashlib.sha256(f"{note.path}\n{note.text}".encode(errors="replace")).hexdigest()[:12]
