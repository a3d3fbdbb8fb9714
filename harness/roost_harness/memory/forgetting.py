"""Taking deleted conversations out of the notes: their threads, their turns, and the summaries made from those.

Such a summary gives way to its other sources, brought back from git's history, so that coarsening writes it anew.
"""

import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from roost_harness.memory.coarsening import digest
from roost_harness.memory.filing import thread_of
from roost_harness.memory.notebook import Notebook, write_file
from roost_harness.memory.notes import Note, compose, decode
from roost_harness.memory.periods import RAW_STAMP
from roost_harness.memory.repository import Repository
from roost_harness.memory.threads import parts_of, with_links
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.link.messages.memory import Deleted

RAW = "timeline/raw/"
MARKS = ".git/roost-forgotten"
"""Has a line for each conversation lately forgotten, since its last turn may still be on its way to be recorded."""
MAX_MARKS = 100
_TURN = re.compile(r"^<!-- turn \d+ at ([\d.]+) -->$", re.MULTILINE)


def forget(repository: Repository, conversations: list[Deleted]) -> None:
    """Doing it twice changes nothing. The caller holds the lock."""
    repository.commit_loose_changes()
    marks = [*_marks(repository)[-MAX_MARKS:], *(f"{thread_of(each.id)} {each.deleted_at}" for each in conversations)]
    write_file(repository.root / MARKS, "\n".join(marks))
    for conversation in conversations:
        _leave_thread(Notebook(repository.root), conversation)
    _leave_timeline(repository, conversations)
    repository.commit("Forget a deleted conversation")


def is_forgotten(repository: Repository, turn: RecordTurn) -> bool:
    rows = (line.partition(" ") for line in _marks(repository))
    return any(thread == thread_of(turn.conversation_id) and turn.ended_at <= float(at) for thread, _, at in rows)


def _marks(repository: Repository) -> list[str]:
    file = repository.root / MARKS
    return file.read_text().splitlines() if file.exists() else []


def _leave_thread(notebook: Notebook, conversation: Deleted) -> None:
    """Another conversation, made earlier or later under the same id, keeps its turns."""
    thread = thread_of(conversation.id)
    parts = parts_of(notebook, thread)
    left = {
        number: path
        for number, path in parts.items()
        if _leave_note(notebook.root, notebook.note(path), conversation, {})
    }
    if path := notebook.place_of(thread):
        _leave_note(notebook.root, notebook.note(path), conversation, left, is_stale=left != parts)


def _leave_note(root: Path, note: Note, conversation: Deleted, parts: dict[int, str], is_stale: bool = False) -> bool:
    """Return whether the note is still there. One that is rewritten loses its title, and links to `parts`."""
    turns = list(_TURN.finditer(note.text))
    ends = [*(turn.start() for turn in turns), len(note.text)][1:]
    kept = [
        note.text[turn.start() : end]
        for turn, end in zip(turns, ends, strict=True)
        if not round(conversation.created_at, 3) <= float(turn[1]) <= round(conversation.deleted_at, 3)
    ]
    if not (kept or parts):
        (root / note.path).unlink()
    elif is_stale or len(kept) < len(turns):
        write_file(root / note.path, compose(note.name, "chat", with_links(f"# {note.name}", parts) + "".join(kept)))
    return bool(kept or parts)


def _is_turn_of(path: str, conversation: Deleted) -> bool:
    first, last = (
        f"{datetime.fromtimestamp(at, UTC):{RAW_STAMP}}" for at in (conversation.created_at, conversation.deleted_at)
    )
    found = re.fullmatch(rf"{RAW}(.+?Z)-{thread_of(conversation.id)}-\d+\.md", path)
    return found is not None and first <= found[1] <= last


def _leave_timeline(repository: Repository, conversations: list[Deleted]) -> None:
    notebook, removed = Notebook(repository.root), _removed(repository)
    paths = {*notebook.paths, *removed.values()}
    threads = [(f"-{thread_of(each.id)}-", each) for each in conversations]
    turns = {path for path in paths for name, each in threads if name in path and _is_turn_of(path, each)}
    days = {day for path in turns for day in _days_around(path)}
    wanted = {blob: path for blob, path in removed.items() if not path.startswith(RAW) or _day(path) in days}
    earlier = {digest(note): note for note in _read(repository, wanted if turns else {})}

    def sources(note: Note) -> list[Note]:
        return [earlier[each] for each in note.listed("sources") if each in earlier]

    def tells(note: Note) -> bool:
        return note.path in turns or any(map(tells, sources(note)))

    def without(note: Note) -> list[Note]:
        return [kept for source in sources(note) for kept in without(source)] if tells(note) else [note]

    telling = [note for note in notebook.notes("timeline/") if tells(note)]
    for note in telling:
        (notebook.root / note.path).unlink()
    for note in telling:
        for kept in without(note):
            _bring_back(Notebook(notebook.root), kept)


def _day(path: str) -> str:
    return path.removeprefix(RAW).partition("T")[0]


def _days_around(path: str) -> list[str]:
    """The turns that shared a summary with this one are from these days, whatever the time zone was."""
    return [f"{datetime.fromisoformat(_day(path)) + timedelta(days):%Y-%m-%d}" for days in (-1, 0, 1)]


def _removed(repository: Repository) -> dict[str, str]:
    """The path of each note that was ever removed from the timeline, by its blob's id."""
    options = ("--format=", "--raw", "--no-abbrev", "--no-renames", "--full-history", "--diff-filter=D")
    rows = (line.partition("\t") for line in decode(repository.git("log", *options, "--", "timeline")).splitlines())
    return {about.split()[2]: path for about, _, path in rows if path.endswith(".md")}


def _read(repository: Repository, paths: dict[str, str]) -> list[Note]:
    output = io.BytesIO(repository.git("cat-file", "--batch=%(objectsize)", given="\n".join(paths).encode()))
    return [Note(path, decode(output.read(int(output.readline()) + 1)[:-1])) for path in paths.values()]


def _bring_back(notebook: Notebook, note: Note) -> None:
    """A period that got a late entry was summarised twice, and then its two summaries are joined."""
    there, text = notebook.note(note.path), note.text
    if there.text and there.text != text:
        aliases, held = ([*there.listed(name), *note.listed(name)] for name in ("aliases", "sources"))
        text = compose(note.name, "summary", f"{note.body}\n{there.body}", aliases, sources=held)
    write_file(notebook.root / note.path, text)
