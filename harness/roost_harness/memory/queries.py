"""Answering the host: browsing and editing for the app, filing mail, and the steps of coarsening."""

import hashlib
import unicodedata
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo

from roost_harness.memory import coarsening
from roost_harness.memory.filing import file_mail
from roost_harness.memory.forgetting import forget
from roost_harness.memory.notebook import Notebook, write_file
from roost_harness.memory.notes import is_note
from roost_harness.memory.repository import Repository
from roost_harness.memory.threads import is_thread, write_thread
from roost_harness.memory.undoing import undo
from roost_vm.errors import ConflictError, NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages import memory as messages
from roost_vm.link.messages.memory import MAX_NOTE_BYTES, MemoryCommit, NoteEntry, NoteListing, NoteView

MAX_HITS = 50
MAX_LISTED = 2000
PAGE_CHANGES = 50
MAX_PATCH_BYTES = 256 * 1024


def answer(repository: Repository, query: messages.Query) -> object:
    """The caller holds the lock. Changes are committed and not pushed."""
    notebook = Notebook(repository.root)
    match query:
        case messages.ListFolder():
            return _listing(notebook, query.folder.strip("/"))
        case messages.ReadNote():
            if not is_note(path := query.path if query.path in notebook.paths else notebook.resolve(query.path)):
                raise NotFoundError(f"{path} is not a note. Open it under Files.")
            note = notebook.note(path)
            if len(note.text) > MAX_NOTE_BYTES and is_thread(note):  # It grew before threads had parts.
                repository.commit_loose_changes()
                write_thread(notebook, note)
                repository.commit(f"Move the older entries of {note.path} into parts")
                notebook = Notebook(repository.root)
            return _view(notebook, note.path)
        case messages.Search():
            return notebook.search(query.words, MAX_HITS)
        case messages.ListChanges():
            return _changes(repository, query)
        case messages.ShowChange():
            patch = repository.git("-c", "core.quotePath=false", "show", "--format=", "--first-parent", query.commit)
            return patch[:MAX_PATCH_BYTES].decode(errors="replace")
        case messages.AskSummaryJob():
            return coarsening.next_job(repository, datetime.fromtimestamp(query.now, UTC), ZoneInfo(query.time_zone))
        case messages.Summary():
            coarsening.apply(repository, query)
        case messages.Mail():
            file_mail(notebook, query)
            repository.commit("File a mail", "comms")
        case messages.Forget():
            forget(repository, query.conversations)
            return repository.commit_id()
        case messages.SaveNote():
            _save(repository, query)
        case messages.Revert():
            _revert(repository, query)
    return None


def _listing(notebook: Notebook, folder: str) -> NoteListing:
    prefix = f"{folder}/" if folder else ""
    inside = [path.removeprefix(prefix) for path in notebook.paths if path.startswith(prefix)]
    direct = [prefix + path for path in inside if "/" not in path]
    if folder.startswith("timeline"):
        direct.reverse()
    folders = Counter(path.partition("/")[0] for path in inside if "/" in path)
    return NoteListing(dict(folders), [NoteEntry(path, notebook.note(path).title) for path in direct[:MAX_LISTED]])


def _view(notebook: Notebook, path: str) -> NoteView:
    note = notebook.note(path)
    if len(note.text) > MAX_NOTE_BYTES:
        raise TooLargeError(f"{path} is over the app's limit of {MAX_NOTE_BYTES // 1024} KiB. Open it in a terminal.")
    found = {target: notebook.find(target, path) for target in note.links}
    links = {target: place if place and is_note(place) else None for target, place in found.items()}
    backlinks = [NoteEntry(each.path, each.title) for each in notebook.backlinks(path)[:MAX_LISTED]]
    return NoteView(path, note.title, note.text, note.body, _version(notebook.root / path) or "", links, backlinks)


def _version(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else None


def _checked(path: str) -> str:
    parts = PurePosixPath(path).parts
    # Not `isprintable`, which refuses an emoji that is newer than Python.
    unseen = any(unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") for char in path)
    if not path.lower().endswith(".md") or unseen or any(part[0] in "./" for part in parts):
        raise RoostError(f"{path!r} cannot be a note. Use a path in memory such as knowledge/facts/name.md.")
    return "/".join(parts)


def _save(repository: Repository, query: messages.SaveNote) -> None:
    path = _checked(query.path)
    file = repository.root / path
    if _version(file) != query.version:
        if query.text is not None and file.is_file() and file.read_bytes() == query.text.encode(errors="replace"):
            return  # The answer to this very save was lost.
        happened = "has changed since you opened it" if query.version else "exists already"
        raise ConflictError(f"{path} {happened}.")
    repository.commit_loose_changes(path)
    if query.text is None:
        file.unlink(missing_ok=True)
    else:
        write_file(file, query.text)
    verb = "Delete" if query.text is None else "Edit" if query.version else "Add"
    repository.commit(f"{verb} {path}", path, author=query.author)


def _changes(repository: Repository, query: messages.ListChanges) -> list[MemoryCommit]:
    scope = ["--", _checked(query.path)] if query.path else []
    log = repository.git("log", f"--skip={query.skip}", f"-{PAGE_CHANGES}", "--format=%H%x00%at%x00%an%x00%s", *scope)
    rows = (line.decode(errors="replace").split("\0") for line in log.split(b"\n") if line)
    return [MemoryCommit(commit, float(at), author, message) for commit, at, author, message in rows]


def _revert(repository: Repository, query: messages.Revert) -> None:
    if not repository.commit_id(f"{query.commit}^{{commit}}"):
        raise NotFoundError("The memory's history has no such change.")
    repository.commit_loose_changes()
    if query.path:
        path = _checked(query.path)
        if not repository.commit_id(f"{query.commit}:{path}"):
            raise NotFoundError(f"{path} did not exist after that change. Choose an earlier one.")
        if repository.commit_id(f"{query.commit}:{path}") == repository.commit_id(f"HEAD:{path}"):
            raise ConflictError(f"{path} is already as that change left it. To go back, choose an earlier change.")
        repository.git("checkout", query.commit, "--", path)
        repository.commit(f"Restore {path}", author=query.author)
        return
    undo(repository, query.commit, query.author)
