"""The `memory` command. Saving runs at every boot and sleep, so each command imports only what it needs."""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from roost_harness.memory.repository import Repository
from roost_harness.memory.staging import Space
from roost_vm.errors import RoostError

CONTEXT_TOKENS = 6000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="memory", description="The agent's memory: Markdown notes in /memory.")
    parser.add_argument("--vault", dest="folder", type=Path, default=Path("/memory"), help="another folder of notes")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    search = commands.add_parser("search", help="list the notes that have every word, ignoring case and accents")
    search.add_argument("words", nargs="+")
    search.add_argument("--limit", type=int, default=20)
    for name, text in (
        ("resolve", "print the path that a link leads to"),
        ("backlinks", "list the notes that link to one"),
        ("promote", "move ID.md to ID/index.md"),
    ):
        commands.add_parser(name, help=text).add_argument("id", nargs="+")
    commands.add_parser("check", help="find broken links, duplicate ids and wrong statuses")
    commands.add_parser("save", help="commit every change, merge the saved copy, and return once the host has all")
    commands.add_parser("sync", help="the same as save")
    commands.add_parser("push", help="save what is committed")
    context = commands.add_parser("context", help="print what a new conversation is told")
    context.add_argument("--tokens", type=int, default=CONTEXT_TOKENS)
    commands.add_parser("record")  # for the harness
    commands.add_parser("serve")  # for the host
    commands.add_parser("settle").add_argument("saved", nargs="?")  # for the host
    return parser


def _look(options: argparse.Namespace) -> int:
    from roost_harness.memory.check import problems
    from roost_harness.memory.notebook import Notebook

    notebook = Notebook(options.folder)
    if not notebook.root.is_dir():
        raise RoostError(f"There is no folder {notebook.root}.")
    match options.command:
        case "search":
            hits = notebook.search(" ".join(options.words), options.limit)
            lines = [f"{notebook.root / hit.path}:{hit.line}: {hit.excerpt}" for hit in hits]
        case "check":
            lines = list(problems(notebook))
            print("\n".join(lines) or f"{len(notebook.paths)} notes, no problems.")
            return 1 if lines else 0
        case "backlinks":
            lines = [
                str(notebook.root / note.path) for note in notebook.backlinks(notebook.resolve(" ".join(options.id)))
            ]
        case _:
            path = notebook.resolve(" ".join(options.id))
            lines = [str(notebook.root / (notebook.promote(path) if options.command == "promote" else path))]
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    return 1 if options.command == "search" and not lines else 0


def _space() -> Space | None:
    from roost_harness.memory.host import space

    return space()


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    """Tell the host how saving went, so that the user hears of it whoever ran the command."""
    from roost_harness.memory.host import report

    try:
        yield
    except (RoostError, OSError) as error:
        report(str(error))
        raise
    report(None)


def _save(repository: Repository) -> None:
    if not repository.is_on_main:
        repository.return_to_main()
        print(f"Only main is saved, so {repository.root} is back on it, with all its files.", file=sys.stderr)
    repository.pull()
    repository.save()
    print(f"Saved {repository.commit_id()}.")


def _push(repository: Repository) -> None:
    """This follows each commit by hand, so it leaves a branch or a rebase to whoever is working on it."""
    if not repository.is_on_main:
        raise RoostError(f"{repository.root} is not on main, or git is in the middle of something. Run `memory save`.")
    repository.make_ready()
    repository.push()
    print(f"Saved {repository.commit_id()}.")


def _settle(repository: Repository, saved: str | None) -> None:
    """Like `save`, told the saved head. When nothing has changed it never dials the host, which keeps boots quick."""
    repository.return_to_main()
    repository.merge(saved)
    repository.save(blank_too=saved is not None)


def _context(repository: Repository, tokens: int) -> None:
    from roost_harness.memory.context import context
    from roost_harness.memory.notebook import Notebook

    try:
        repository.make_ready()
    except RoostError as error:
        print(f"The memory in {repository.root} could not be loaded, and may be incomplete: {error}\n")
    print(context(Notebook(repository.root), tokens))


def _record(repository: Repository) -> None:
    import msgspec

    from roost_harness.memory.filing import file_turn
    from roost_harness.memory.forgetting import is_forgotten
    from roost_harness.memory.notebook import Notebook
    from roost_vm.link.messages.agent_workspace import RecordTurn

    turn = msgspec.json.decode(sys.stdin.buffer.read(), type=RecordTurn)
    with contextlib.suppress(RoostError):  # With the store down, the turn is kept here and merged later.
        repository.make_ready()
    if not is_forgotten(repository, turn):
        file_turn(Notebook(repository.root), turn)
    repository.return_to_main()
    repository.commit(f"Turn in {' '.join(turn.title.split()) or 'a conversation'}")
    repository.save()


def _serve(repository: Repository) -> int:
    import msgspec

    from roost_harness.memory.queries import answer
    from roost_vm.link.messages.memory import REFUSED, Query, Refusal

    try:
        repository.make_ready()
        result = answer(repository, msgspec.json.decode(sys.stdin.buffer.read(), type=Query))
    except RoostError as error:
        result = Refusal(error.code, str(error))
    sys.stdout.buffer.write(msgspec.json.encode(result))
    return REFUSED if isinstance(result, Refusal) else 0


def _run(options: argparse.Namespace) -> int:
    if options.command in ("search", "resolve", "backlinks", "promote", "check"):
        return _look(options)
    repository = Repository(options.folder, _space)
    with repository.locked():
        match options.command:
            case "context":
                _context(repository, options.tokens)
            case "record":
                with _reported():
                    _record(repository)
            case "settle":
                _settle(repository, options.saved)
            case "serve":
                return _serve(repository)
            case "push":
                _push(repository)
            case _:
                with _reported():
                    _save(repository)
    return 0


def main() -> None:
    options = _parser().parse_args()
    options.folder = options.folder.absolute()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # whatever the locale
    try:
        sys.exit(_run(options))
    except BrokenPipeError:
        os._exit(0)
    except (RoostError, OSError) as error:
        sys.exit(f"memory: {error}")


if __name__ == "__main__":
    main()
