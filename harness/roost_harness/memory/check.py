"""Finding what is wrong in memory."""

from collections.abc import Iterator

from roost_harness.memory.layout import TRANSCRIPTS
from roost_harness.memory.notebook import Notebook
from roost_harness.memory.notes import Note, key


def problems(notebook: Notebook) -> Iterator[str]:
    """One line for each: the note's path, then the cause."""
    owners: dict[str, str] = {}
    for note in notebook.notes():
        found = [*_front_matter_problems(note)]
        note_id = note.field("id") or note.name
        if (owner := owners.setdefault(key(note_id), note.path)) != note.path:
            found.append(f"its id {note_id} is also the id of {owner}")
        if not note.path.startswith(TRANSCRIPTS):
            lost = (target for target in note.links if not notebook.find(target, note.path))
            found += [f"the link [[{target}]] leads nowhere" for target in lost]
        yield from (f"{note.path}: {problem}" for problem in found)


def _front_matter_problems(note: Note) -> Iterator[str]:
    if note.flaw:
        yield note.flaw
        return
    missing = [name for name in ("id", "type") if not note.field(name)]
    missing += [] if "aliases" in note.fields else ["aliases"]
    if missing:
        yield f"its front matter lacks {', '.join(missing)}"
    if note.field("id") and key(note.field("id")) != key(note.name):
        yield f"its id is {note.field('id')}, and its file's name says {note.name}"
    top, _, rest = note.path.lower().partition("/")
    status, inside, _ = rest.partition("/")
    if top == "workstreams" and inside and note.field("status").lower() != status:
        yield f"its status is {note.field('status') or 'missing'}, and its folder says {status}"
