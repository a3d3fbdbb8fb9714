"""`roost conversation show` and `diff`."""

import asyncio
import sys
from collections.abc import Iterator

import click

from roost_harness import listing
from roost_harness.console import Printer, watch_turn
from roost_harness.text import count, printable
from roost_server.cli.client import Client
from roost_server.cli.options import json_option
from roost_server.cli.printing import print_json
from roost_server.cli.send import CONVERSATIONS, INTERRUPTED_STATUS, ApiChat, find_conversation
from roost_server.conversations.shapes import Page
from roost_vm.errors import RoostError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_chat import Conversation, NewEntry, Update
from roost_vm.link.messages.agent_workspace import Diff

_SPEAKERS = {"user": "You", "schedule": "Schedule", "webhook": "Webhook", "agent": "Another agent"}
_TODO_MARKS = {"pending": " ", "active": ">", "done": "x"}

id_argument = click.argument("conversation_id", metavar="ID")


def open_conversation(given: str) -> tuple[Client, Conversation, str]:
    """With its path in the API."""
    client = Client.from_environment()
    found = find_conversation(client, given)
    return client, found, f"{CONVERSATIONS}/{found.id}"


class _Transcript(Printer):
    """Also what `roost send` leaves out, since its user has just said or answered that."""

    def __init__(self, outputs: bool) -> None:
        super().__init__(sys.stdout, sys.stdout)
        self._outputs = outputs

    def show(self, update: Update) -> None:
        super().show(update)
        match event := update.entry.event if isinstance(update, NewEntry) else None:
            case events.Message():
                self._end_line()
                lines = [*printable(event.text).splitlines(), *(f"[{printable(each)}]" for each in event.attachments)]
                click.secho(f"\n{_SPEAKERS[event.source]}:", bold=True)
                click.echo("".join(f"> {line}\n" for line in lines))
            case events.ToolFinished() if self._outputs and event.output.strip():
                click.echo("\n".join(f"    {line}" for line in printable(event.output).splitlines()))
            case events.TodosChanged():
                self.note("\n  ".join(["To do:", *(f"[{_TODO_MARKS[i.status]}] {i.text}" for i in event.items)]))
            case events.Asked():
                self.note(f"Asked you: {event.title}")
            case events.Answered():
                self.note(f"{event.state.capitalize()}. {event.answer}".strip())
            case events.TaskStarted():
                self.note(f"Its task is the conversation {event.conversation_id}.")
            case events.AgentChanged():
                self.note(f"From here on, {event.agent} answers.")
            case events.TurnEnded() if event.outcome != "done":
                self.note(event.detail)


def _entries(client: Client, path: str) -> Iterator[events.Entry]:
    after = 0
    while True:
        page = client.request("GET", f"{path}/events", reply=Page, after=after)
        yield from page.entries
        if not page.more:
            return
        after = page.entries[-1].seq


def _describe(each: Conversation) -> None:
    tokens = (each.input_tokens + each.cache_read_tokens + each.cache_write_tokens, each.output_tokens)
    facts = {
        "Title": each.title,
        "State": listing.standing(each),
        "Task of": each.parent_id,
        "Agent": ", ".join(filter(None, (each.agent, each.model, f"mode {each.mode}"))),
        "Folder": each.directory,
        "Clone of": each.repository and f"{each.repository.url} {each.repository.branch}".strip(),
        "Tokens": any(tokens) and "{:,} in, {:,} out".format(*tokens),
        "Context": each.context_limit and f"{each.context_tokens:,} of {each.context_limit:,} tokens",
    }
    for name, fact in facts.items():
        if fact:
            click.echo(printable(f"{name:9} {fact}"))


@click.command()
@id_argument
@click.option("--output", "outputs", is_flag=True, help="Also print what each tool call gave.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the open turn ends. Ctrl-C leaves it running.")
@json_option
def show(conversation_id: str, outputs: bool, follow: bool, as_json: bool) -> None:
    """Print a conversation. This does not wake the machine."""
    if follow and as_json:
        raise click.UsageError("--follow and --json do not go together.")
    client, conversation, path = open_conversation(conversation_id)
    if as_json:
        print_json({"conversation": conversation, "entries": list(_entries(client, path))})
        return
    _describe(conversation)
    transcript, seq, at_work = _Transcript(outputs), 0, False
    for entry in _entries(client, path):
        transcript.show(NewEntry(conversation.id, entry))
        seq, event = entry.seq, entry.event
        at_work = (
            event.more if isinstance(event, events.TurnEnded) else at_work or isinstance(event, events.TurnStarted)
        )
    if follow and at_work:
        try:
            asyncio.run(watch_turn(ApiChat(client, conversation.id), seq, None, transcript))
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED_STATUS)


@click.command()
@id_argument
@click.option("--upstream", is_flag=True, help="With its commits: all since it left the remote's default branch.")
@click.option("--stat", is_flag=True, help="Only list the files.")
@json_option
def diff(conversation_id: str, upstream: bool, stat: bool, as_json: bool) -> None:
    """Print the uncommitted changes in the conversation's repository as a patch, new files included."""
    client, _, path = open_conversation(conversation_id)
    changes = client.request("GET", f"{path}/diff", reply=Diff, base="upstream" if upstream else "head")
    if as_json:
        print_json(changes)
        return
    if not changes.files:
        click.echo("Nothing has changed.", err=True)
    for file in changes.files:
        if stat:
            lines = "binary" if file.binary else f"+{file.added} -{file.removed}"
            click.echo(printable(f"{file.status:9} {lines:13} {file.path}"))
        else:
            # A file or a pipe gets every byte, so that `git apply` can use it.
            click.echo(printable(file.patch) if sys.stdout.isatty() else file.patch.encode(), nl=False)
    if stat:
        return
    if changes.truncated:
        raise RoostError("The patch is too large, and is not whole. Run `git diff` in the machine for all of it.")
    if lost := sum(file.binary or "\ufffd" in file.patch for file in changes.files):
        click.echo(f"The patch lacks the exact bytes of {count(lost, 'file')} that may not be UTF-8 text.", err=True)


COMMANDS = (show, diff)
