"""`roost conversation messages`, `rewind`, `fork` and `export`, and the search of `roost conversations`."""

import http.client
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from roost_harness.text import count, headline
from roost_harness.text import printable as printable_lines
from roost_server.cli.client import Client
from roost_server.cli.options import confirm, json_option, yes_option
from roost_server.cli.printing import print_json, print_table, printable
from roost_server.cli.viewing import id_argument, open_conversation
from roost_server.conversations.archive_shapes import NewFork, Rewind, RewindPlan, SearchHit, SearchResults
from roost_vm.errors import ConflictError, NotFoundError, RoostError, UnavailableError
from roost_vm.link.messages.agent_chat import Conversation
from roost_vm.link.messages.agent_events import Entry, Message, Rewound

DEFAULT_HITS = 30
TEXT_CHARS = 80
NUMBER = click.IntRange(1, 10**15)


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def print_hits(client: Client, text: str, limit: int | None) -> None:
    """Under each conversation, its messages with their numbers. As grep does, it exits with 1 if there is none."""
    titles: dict[str, str] = {}
    hits: list[SearchHit] = []
    limit, before = limit or DEFAULT_HITS, None
    while len(hits) < limit:
        query = {"q": text.encode(errors="replace").decode(), "limit": limit - len(hits), "before": before}
        page = client.request("GET", "/api/v1/conversation-search", reply=SearchResults, **query)
        titles |= {each.conversation_id: each.title for each in page.hits} | {
            each.id: each.title for each in page.titled
        }
        hits += page.hits
        if (before := page.more) is None:
            break
    if not titles:
        raise NotFoundError(f"No conversation has {text!r} in it.")
    for conversation_id, title in titles.items():
        click.echo(f"{conversation_id}  {printable(title)}")
        for hit in (each for each in hits if each.conversation_id == conversation_id):
            words = printable(hit.before) + click.style(printable(hit.match), bold=True) + printable(hit.after)
            click.echo(f"  {hit.seq:5}  {_when(hit.at)}  {hit.speaker}{' (rewound)' * hit.set_aside}: {words}")
    if before is not None:
        click.echo("There are older ones. Add a word, or raise --limit.", err=True)


def _points(client: Client, path: str) -> Iterator[Entry]:
    after = 0
    while page := client.request("GET", f"{path}/messages", reply=list[Entry], after=after):
        yield from page
        after = page[-1].seq


@click.command()
@id_argument
def messages(conversation_id: str) -> None:
    """List its messages and rewinds, with the numbers that `rewind` and `fork` take."""
    client, _, path = open_conversation(conversation_id)
    rows = [
        (entry.seq, _when(entry.at), event.source, headline(" ".join([event.text, *event.attachments]), TEXT_CHARS))
        if isinstance(event, Message)
        else (entry.seq, _when(entry.at), "rewind", "An undo" if event.undo else f"To before: {event.quoted}")
        for entry in _points(client, path)
        if isinstance(event := entry.event, Message | Rewound)
    ]
    print_table(("NUMBER", "TIME", "FROM", "TEXT"), rows)


@click.command()
@id_argument
@click.option("--to", type=NUMBER, metavar="NUMBER", help="The message to go back to just before. [default: the last]")
@click.option("--undo", is_flag=True, help="Take the last rewind back.")
@click.option("--no-files", is_flag=True, help="Leave every file as it is.")
@click.option("--keep", multiple=True, metavar="PATH", help="Leave this file or folder as it is.")
@click.option("--patch", is_flag=True, help="Show the lines that would change.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@yes_option
def rewind(
    conversation_id: str,
    to: int | None,
    undo: bool,
    no_files: bool,
    keep: tuple[str, ...],
    patch: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Go back to just before a message, with the files in its folder. It shows what will change, and asks."""
    if undo and to:
        raise click.UsageError("Give --to or --undo, not both.")
    client, found, path = open_conversation(conversation_id)
    if undo and not (
        to := max((each.seq for each in _points(client, path) if isinstance(each.event, Rewound)), default=0)
    ):
        raise NotFoundError("The conversation has no rewind to undo.")
    wanted = Rewind(to, not no_files, list(keep))
    plan = client.request("POST", f"{path}/rewind-plan", wanted, reply=RewindPlan)
    if plan.files_problem:
        raise ConflictError(f"The files cannot go back. {plan.files_problem} Add --no-files to rewind without them.")
    _show(plan, patch)
    if dry_run:
        return
    confirm(yes, "This can be undone.")
    client.request("POST", f"{path}/rewind", msgspec.structs.replace(wanted, to=plan.to, version=plan.version))
    click.echo(f"Done. To take it back: roost conversation rewind {found.id} --undo")


def _show(plan: RewindPlan, patch: bool) -> None:
    point = f"message {plan.to}: {headline(plan.message.text, TEXT_CHARS)}" if plan.message else f"rewind {plan.to}"
    click.echo(f"Back to just before {point}")
    for number, fate in ((plan.messages_set_aside, "set aside"), (plan.messages_brought_back, "brought back")):
        if number:
            click.echo(f"{count(number, 'message')} will be {fate}, with the answers.")
    if not plan.total_files:
        click.echo("No file will change.")
    else:
        click.echo(f"{count(plan.total_files, 'file')} in {printable(plan.directory)} will change:")
        print_table(
            ("ACTION", "LINES", "FILE"),
            [(each.action, f"+{each.added} -{each.removed}", each.path) for each in plan.files],
        )
    if unlisted := plan.total_files - len(plan.files):
        click.echo(f"And {unlisted:,} more.")
    for path in plan.blocked:
        click.echo(f"{printable(path)} cannot come back, since something that a rewind does not cover is in its place.")
    if patch:
        click.echo(printable_lines("".join(each.patch for each in plan.files)))


@click.command()
@id_argument
@click.option("--before", type=NUMBER, metavar="NUMBER", help="Leave out this message and all after it.")
@click.option("--name", metavar="NAME", help="The fork's id. By default it gets a random one.")
@click.option("--title", default="", help="The fork's title.")
@json_option
def fork(conversation_id: str, before: int | None, name: str | None, title: str, as_json: bool) -> None:
    """Start a conversation with this one's history, in the same folder, and print its id."""
    client, _, path = open_conversation(conversation_id)
    made = client.request("POST", f"{path}/fork", NewFork(before, name, title), reply=Conversation)
    if as_json:
        print_json(made)
    else:
        click.echo(made.id)


@click.command()
@id_argument
@click.option(
    "--format", "kind", type=click.Choice(["markdown", "json"]), help="[default: by FILE's name, or markdown]"
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write this file.")
def export(conversation_id: str, kind: str | None, as_json: bool, output: Path | None) -> None:
    """Print it as Markdown, or its whole log as JSON."""
    client, _, path = open_conversation(conversation_id)
    kind = kind or ("json" if as_json or (output and output.suffix.lower() == ".json") else "markdown")
    with client.open("GET", f"{path}/export", format=kind) as response:
        try:
            document = response.read()
        except (OSError, http.client.HTTPException):
            raise UnavailableError("The export broke off, so nothing was written. Try again.") from None
    if not output:
        sys.stdout.buffer.write(document)
        return
    try:
        output.write_bytes(document)
    except OSError as error:
        raise RoostError(f"Cannot write {output}: {error.strerror}.") from None


COMMANDS = (messages, rewind, fork, export)
