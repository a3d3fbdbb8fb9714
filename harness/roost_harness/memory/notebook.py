"""Memory's notes on disk: finding them, following links between them, and searching them."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from roost_harness.memory.layout import TRANSCRIPTS
from roost_harness.memory.notes import Note, decode, fold, is_index, is_note, key, link_target, name_of
from roost_vm import durable
from roost_vm.errors import ConflictError, NotFoundError, RoostError
from roost_vm.link.messages.memory import Hit

MAX_EXCERPT_CHARS = 200


class Notebook:
    """Reads each note at most once, so make a new one after a change."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._notes: dict[str, Note] = {}

    @cached_property
    def _files(self) -> list[str]:
        found = []
        for folder, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            prefix = folder[len(str(self.root)) + 1 :]
            paths = (os.path.join(prefix, name) for name in files if name[0] != ".")
            found += [path for path in paths if path.isascii() or _is_unicode(path)]
        return sorted(found)

    @cached_property
    def paths(self) -> list[str]:
        return list(filter(is_note, self._files))

    def note(self, path: str) -> Note:
        if path not in self._notes:
            try:
                with open(os.path.join(self.root, path), "rb") as file:
                    text = decode(file.read())
            except OSError:  # a dangling link, or a file that has just gone
                text = ""
            self._notes[path] = Note(path, text)
        return self._notes[path]

    def notes(self, folder: str = "") -> Iterator[Note]:
        return (self.note(path) for path in self.paths if path.lower().startswith(folder))

    @cached_property
    def _by_path(self) -> dict[str, str]:
        """Each file under its whole path. `id.md` wins over `id/index.md`, and that over a file that is no note."""
        ranked = sorted(self._files, key=lambda path: (not is_note(path), is_index(path)))
        places: dict[str, str] = {}
        for path in ranked:
            places.setdefault(key(path.rpartition("/")[0] if is_index(path) else path), path)
        return {key(path): path for path in ranked} | places

    @cached_property
    def _by_place(self) -> dict[str, str]:
        """Each note under its name and under every longer end of its path. `id.md` wins over `id/index.md`."""
        places: dict[str, str] = {}
        for path in sorted(self.paths, key=is_index):
            for end in _ends(path.rpartition("/")[0] if is_index(path) else path):
                places.setdefault(end, path)
            places.setdefault(key(path), path)
        return places

    @cached_property
    def _attachments(self) -> dict[str, str]:
        return {end: path for path in reversed(self._files) if not is_note(path) for end in _ends(path)}

    @cached_property
    def _by_front_matter(self) -> dict[str, str]:
        aliases = {key(alias): note.path for note in self.notes() for alias in note.listed("aliases")}
        return aliases | {key(note.field("id")): note.path for note in self.notes() if note.field("id")}

    def find(self, target: str, source: str = "") -> str | None:
        """The note or other file that a link in the note at `source` leads to, in any form that Obsidian writes."""
        beside = self._by_path.get(key(os.path.normpath(os.path.join(os.path.dirname(source), target)).lstrip("/")))
        if target.startswith(("/", "./", "../")) or (beside and is_note(beside) and not is_index(beside)):
            return beside
        name = key(target)
        return self.place_of(target) or self._by_front_matter.get(name) or beside or self._attachments.get(name)

    def place_of(self, name: str) -> str | None:
        """Like `find`, by file names alone, which reads no note."""
        return self._by_place.get(key(name))

    def resolve(self, typed: str) -> str:
        """Like `find`, for an id, a path or a whole link as a person gives it."""
        path = self.find(link_target(typed.strip().strip("[]")).removeprefix(f"{self.root}/").removeprefix("./"))
        if path is None:
            raise NotFoundError(f"No note has the id or alias {typed!r}. Try `memory search`.")
        return path

    def backlinks(self, path: str) -> list[Note]:
        others = (note for note in self.notes() if note.path != path)
        return [note for note in others if any(self.find(link, note.path) == path for link in note.links)]

    def search(self, query: str, limit: int) -> list[Hit]:
        """Notes that have every word: first those named for one, and transcripts last."""
        words = fold(query).split()
        if not words:
            raise RoostError("Give at least one word to search for.")
        ranked = []
        for note in self.notes():
            name, text = fold(note.name), fold(note.text)
            if all(word in text or word in name for word in words):
                named = sum(word in name for word in words)
                ranked.append(((note.path.startswith(TRANSCRIPTS), -named, -sum(map(text.count, words))), note.path))
        return [_hit(self.note(path), words) for _, path in sorted(ranked)[:limit]]

    def promote(self, path: str) -> str:
        """Move `id.md` to `id/index.md`. Links to it keep working."""
        if not is_note(path):
            raise RoostError(f"{path} is not a note.")
        if is_index(path):
            return path
        source = self.root / path
        target = source.with_name(name_of(path)) / "index.md"
        if target.exists() or target.parent.is_file():
            raise ConflictError(
                f"{target.relative_to(self.root)} cannot be made, since it or its folder's name is taken."
            )
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
        return str(target.relative_to(self.root))


def _ends(path: str) -> Iterator[str]:
    parts = key(path).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _is_unicode(path: str) -> bool:
    return path == os.fsencode(path).decode(errors="replace")


def _hit(note: Note, words: list[str]) -> Hit:
    lines = note.text.split("\n")
    first_of_body = len(lines) - note.body.count("\n") - 1
    best = max(range(len(lines)), key=lambda n: (sum(word in fold(lines[n]) for word in words), n >= first_of_body))
    line = lines[best].strip()
    at = min((fold(line).find(word) for word in words if word in fold(line)), default=0)
    start = max(0, min(at - MAX_EXCERPT_CHARS // 4, len(line) - MAX_EXCERPT_CHARS))
    return Hit(note.path, note.title, best + 1, line[start : start + MAX_EXCERPT_CHARS])


def write_file(path: Path, text: str) -> None:
    """Replace a note whole, so that a crash cannot leave half of one to be committed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with durable.writing(path, draft_name=".roost-draft") as file:  # git is told to ignore that name.
        file.write(text.encode(errors="replace"))
