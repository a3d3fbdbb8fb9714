"""What a new conversation is told of memory."""

from roost_harness.memory.notebook import Notebook
from roost_harness.memory.notes import Note

CHARS_PER_TOKEN = 3
"""On the safe side for English and for code. Other scripts are counted in bytes, which is about right for them too."""
QUOTED = ("knowledge/preferences/", "workstreams/active/", "knowledge/facts/")
"""In order of their claim on the budget."""
NAMED = ("entities/", "knowledge/", "workstreams/active/")
NAMES_SHARE = 0.15
NOTE_SHARE = 0.25
"""No note but the README takes more of the budget than this."""


def context(notebook: Notebook, tokens: int) -> str:
    """The README, then preferences, active work and facts, newest first, then the ids of what did not fit."""
    budget = tokens * CHARS_PER_TOKEN
    parts = [_clip(notebook.note("README.md").body.strip(), budget)]
    left = budget - _size(parts[0])
    quoted = set()
    for folder in QUOTED:
        for note in _newest(notebook, folder):
            part = f"## {notebook.root}/{note.path}\n{_clip(note.body.strip(), int(budget * NOTE_SHARE))}"
            if _size(part) > left - budget * NAMES_SHARE:
                break
            parts.append(part)
            quoted.add(note.path)
            left -= _size(part)
    others = [note.name for folder in NAMED for note in _newest(notebook, folder) if note.path not in quoted]
    if others and left > 100:
        parts.append(_clip(f"## More notes\n{', '.join(others)}", left - 2))
    return "\n\n".join(parts)


def _newest(notebook: Notebook, folder: str) -> list[Note]:
    return sorted(notebook.notes(folder), key=lambda note: -(notebook.root / note.path).lstat().st_mtime)


def _size(part: str) -> int:
    return len(part.encode(errors="replace")) + 2


def _clip(text: str, size: int) -> str:
    data, mark = text.encode(errors="replace"), " [cut]"
    return text if len(data) <= size else data[: max(0, size - len(mark))].decode(errors="ignore") + mark
