"""Keeping a thread's note short: its older entries move to numbered parts, which it links to and which then rest."""

import re
from collections.abc import Iterator
from itertools import pairwise

from roost_harness.memory.notebook import Notebook, write_file
from roost_harness.memory.notes import Note, compose, name_of

PART_CHARS = 100_000
"""At four bytes each, that is still within what the app opens."""
_MARK = re.compile(r"^<!-- (?:turn \d+ at [\d.]+|message \w+) -->\n", re.MULTILINE)
_LINKS = re.compile(r"^Earlier: \[\[[\w-]+-part-\d+\|.*\n*", re.MULTILINE)


def parts_of(notebook: Notebook, thread: str) -> dict[int, str]:
    """The path of each by its number, in order, wherever it was moved."""
    stem = f"{thread}-part-"
    numbers = {name_of(path).removeprefix(stem): path for path in notebook.paths if stem in path}
    return dict(sorted((int(number), path) for number, path in numbers.items() if number.isdecimal()))


def is_thread(note: Note) -> bool:
    return bool(re.fullmatch(r"(chat|mail)-\w+", note.name) and _MARK.search(note.text))


def write_thread(notebook: Notebook, note: Note) -> None:
    """Write the parts first. After a crash they may hold entries that the note still has, which are not moved twice."""
    if len(note.text) <= PART_CHARS or not (first := _MARK.search(note.text)):
        write_file(notebook.root / note.path, note.text)
        return
    parts = parts_of(notebook, note.name)
    *older, latest = _pages(_entries(note.text))
    moved = {entry.strip() for path in parts.values() for entry in _entries(notebook.note(path).text)}
    kind, folder = ("chat", "comms/chat") if note.name.startswith("chat-") else ("email", "comms/email")
    for page in older:
        if text := "".join(entry for entry in page if entry.strip() not in moved):
            number = max(parts, default=0) + 1
            name = f"{note.name}-part-{number:03}"
            parts[number] = f"{folder}/{name}.md"
            body = f"# {note.title}, part {number}\n\nOf [[{note.name}]].\n\n{text}"
            write_file(notebook.root / parts[number], compose(name, kind, body))
    write_file(notebook.root / note.path, with_links(note.text[: first.start()], parts) + "".join(latest))


def with_links(opening: str, parts: dict[int, str]) -> str:
    """What comes before a thread's first entry, with one line of links to these parts."""
    links = ", ".join(f"[[{name_of(path)}|{number}]]" for number, path in parts.items())
    return f"{_LINKS.sub('', opening).rstrip()}\n\n" + (f"Earlier: {links}\n\n" if parts else "")


def _entries(text: str) -> Iterator[str]:
    """One that is longer than a part comes in pieces. Each has its mark, by which it can be forgotten."""
    marks = list(_MARK.finditer(text))
    for mark, (_, end) in zip(marks, pairwise([*(each.start() for each in marks), len(text)]), strict=True):
        start = mark.end()
        while end - start > PART_CHARS:
            cut = text.rfind("\n", start + PART_CHARS // 2, start + PART_CHARS - 1) + 1 or start + PART_CHARS - 1
            yield f"{mark[0]}{text[start:cut].removesuffix(chr(10))}\n"
            start = cut
        yield mark[0] + text[start:end]


def _pages(entries: Iterator[str]) -> list[list[str]]:
    """Pages are cut well short of the limit, so that the note has room for its opening and for more entries."""
    pages, size = [list[str]()], 0
    for entry in entries:
        if size and size + len(entry) > PART_CHARS * 0.8:
            pages.append([])
            size = 0
        pages[-1].append(entry)
        size += len(entry)
    return pages
