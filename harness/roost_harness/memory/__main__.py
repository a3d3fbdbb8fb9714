"""The `memory` command. Saving runs at every boot and sleep, so each command imports only what it needs."""

import argparse
import io
import os
import sys
from pathlib import Path

from roost_harness.memory.repository import Repository
from roost_vm.errors import RoostError

CONTEXT_TOKENS = 6000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="memory", description="The agent's memory: Markdown notes in /memory.")
    parser.add_argument("--vault", type=Path, default=Path("/memory"), help="another folder of notes")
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
    commands.add_parser("save", help="commit every change, and return once it is saved on the host")
    commands.add_parser("sync", help="merge what is saved on the host, then save")
    commands.add_parser("push", help="save what is committed")
    context = commands.add_parser("context", help="print what a new conversation is told")
    context.add_argument("--tokens", type=int, default=CONTEXT_TOKENS)
    commands.add_parser("record")  # for the harness
    commands.add_parser("serve")  # for the host
    commands.add_parser("settle").add_argument("saved", nargs="?")  # for the host
    return parser


def _look(options: argparse.Namespace) -> int:
    from roost_harness.memory.check import problems
    from roost_harness.memory.vault import Vault

    vault = Vault(options.vault)
    if not vault.root.is_dir():
        raise RoostError(f"There is no folder {vault.root}.")
    match options.command:
        case "search":
            hits = vault.search(" ".join(options.words), options.limit)
            lines = [f"{vault.root / hit.path}:{hit.line}: {hit.excerpt}" for hit in hits]
        case "check":
            lines = list(problems(vault))
            print("\n".join(lines) or f"{len(vault.paths)} notes, no problems.")
            return 1 if lines else 0
        case "backlinks":
            lines = [str(vault.root / note.path) for note in vault.backlinks(vault.resolve(" ".join(options.id)))]
        case _:
            path = vault.resolve(" ".join(options.id))
            lines = [str(vault.root / (vault.promote(path) if options.command == "promote" else path))]
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    return 1 if options.command == "search" and not lines else 0


def _save(repository: Repository, command: str) -> None:
    if command == "sync":
        repository.pull()
    else:
        repository.make_ready()
    if command != "push":
        repository.commit_loose_changes()
    repository.push()
    print(f"Saved {repository.commit_id()}.")


def _settle(repository: Repository, saved: str | None) -> None:
    """Like `sync`, told the saved head. When nothing has changed it never dials the host, which keeps boots quick."""
    repository.merge(saved)
    repository.commit_loose_changes()
    if saved or not repository.is_blank:
        repository.push()


def _context(repository: Repository, tokens: int) -> None:
    from roost_harness.memory.context import context
    from roost_harness.memory.vault import Vault

    try:
        repository.make_ready()
    except RoostError as error:
        print(f"The memory in {repository.root} could not be loaded, and may be incomplete: {error}\n")
    print(context(Vault(repository.root), tokens))


def _record(repository: Repository) -> None:
    import contextlib

    import msgspec

    from roost_harness.memory.filing import file_turn
    from roost_harness.memory.vault import Vault
    from roost_vm.link.messages.agent_workspace import RecordTurn

    turn = msgspec.json.decode(sys.stdin.buffer.read(), type=RecordTurn)
    with contextlib.suppress(RoostError):  # With the store down, the turn is kept here and merged later.
        repository.make_ready()
    file_turn(Vault(repository.root), turn)
    repository.commit(f"Turn in {' '.join(turn.title.split()) or 'a conversation'}")
    repository.push()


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
    repository = Repository(options.vault)
    with repository.locked():
        match options.command:
            case "context":
                _context(repository, options.tokens)
            case "record":
                _record(repository)
            case "settle":
                _settle(repository, options.saved)
            case "serve":
                return _serve(repository)
            case command:
                _save(repository, command)
    return 0


def main() -> None:
    options = _parser().parse_args()
    options.vault = options.vault.absolute()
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
