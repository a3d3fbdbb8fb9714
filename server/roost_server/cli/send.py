"""`roost send`: a message to the agent, and its answer as it comes."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from urllib.parse import quote

import click
import msgspec
from websockets.exceptions import ConnectionClosed

from roost_harness import listing, repositories
from roost_harness.console import Printer, watch_turn
from roost_server.cli import workplace
from roost_server.cli.client import Client, Problem
from roost_server.cli.printing import print_json
from roost_server.cli.turn_report import Reporter
from roost_vm.decoding import decode
from roost_vm.errors import ConflictError, NotFoundError, RoostError, UnavailableError, error_for
from roost_vm.link.messages.agent_chat import Approval, Conversation, Receipt, Update
from roost_vm.link.messages.agent_events import Repository

CONVERSATIONS = "/api/v1/conversations"
FORKS = "/api/v1/forks"
DEFAULT_CONVERSATION = "cli"
INTERRUPTED_STATUS = 130


class ApiChat:
    def __init__(self, client: Client, conversation_id: str) -> None:
        self._client = client
        self._id = conversation_id

    async def follow(self, after: int) -> AsyncGenerator[Update]:
        decode = msgspec.json.Decoder(Update | Problem).decode
        try:
            async with self._client.socket(f"{CONVERSATIONS}/{self._id}/follow", after=after) as socket:
                async for message in socket:
                    if isinstance(update := decode(message), Problem):
                        raise error_for(update.code, update.message)
                    yield update
        except ConnectionClosed:
            raise UnavailableError("The connection to the server broke. The agent carries on.") from None

    async def approval(self, approval_id: str) -> Approval:
        return self._client.request("GET", f"/api/v1/approvals/{approval_id}", reply=Approval)

    async def decide(self, approval_id: str, allow: bool, answer: str) -> None:
        self._client.request("POST", f"/api/v1/approvals/{approval_id}", {"allow": allow, "answer": answer})


def find_conversation(client: Client, given: str) -> Conversation:
    """By its id, or the start of one that was drawn. A name must be whole, since `build` is not short for `build-2`."""
    if given:
        with contextlib.suppress(NotFoundError):
            return client.request("GET", f"{CONVERSATIONS}/{quote(given, safe='')}", reply=Conversation)
    if not listing.is_drawn(given):
        raise NotFoundError(f"There is no conversation {given!r}. Give a whole name, or four or more digits of an id.")
    listed = client.request("GET", CONVERSATIONS, reply=list[Conversation])
    return listing.find(given, [each for each in listed if listing.short_id(each.id) != each.id])


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--to",
    metavar="ID",
    help=f"An id, whole or short, or a conversation name, made if need be. [default: {DEFAULT_CONVERSATION}]",
)
@click.option(
    "--new", is_flag=True, help="Start a new conversation. With --to, that is its id, whatever it looks like."
)
@click.option("--agent", metavar="NAME", help="The agent that answers in the conversation from now on.")
@click.option("--model", metavar="[PROVIDER/]MODEL", help="The conversation's model from now on.")
@click.option("--mode", type=click.Choice(["ask", "edits", "auto"]), help="What needs your approval from now on.")
@click.option("--cwd", metavar="FOLDER", help="Start a new conversation in this folder of the machine's.")
@workplace.repository_options("Start a new conversation in a clone of this repository.")
@click.option("--machine", metavar="NAME", help="Start a new conversation in this machine.")
@click.option("--fork", is_flag=True, help="Start a new conversation in a fork of the machine, made for it.")
@click.option("--attach", multiple=True, metavar="PATH", help="A file in the machine to go with the message.")
@click.option(
    "--upload",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file on this computer to go with the message.",
)
@click.option("--no-wait", is_flag=True, help="Print the conversation's id once the message is stored, and exit.")
@click.option("--json", "as_json", is_flag=True, help="Print the turn as one JSON object, once it has ended.")
def send(
    text: tuple[str, ...],
    to: str | None,
    new: bool,
    agent: str | None,
    model: str | None,
    mode: str | None,
    cwd: str | None,
    repo: str | None,
    branch: str,
    setup: str,
    machine: str | None,
    fork: bool,
    attach: tuple[str, ...],
    upload: tuple[Path, ...],
    no_wait: bool,
    as_json: bool,
) -> None:
    """Send TEXT (or with -, standard input) to your agent, and stream its answer. Ctrl-C stops the turn."""
    repository = workplace.repository_from(repo, branch, setup)
    if repo and cwd is not None:
        raise click.UsageError("--cwd and --repo do not go together: a clone gets a folder of its own.")
    client = Client.from_environment()
    words = _read_input() if text == ("-",) else " ".join(text).encode(errors="replace").decode()
    if to and listing.is_drawn(to) and not (new or repo or fork):
        to = find_conversation(client, to).id
    folder = None if cwd is None else workplace.find_folder(client, cwd, machine)
    wanted = {
        "id": to or (None if new or repo or folder or machine or fork else DEFAULT_CONVERSATION),
        "agent": agent,
        "mode": mode,
        "model": model,
        "repository": repository,
        "directory": folder or "~",
    }
    conversation = client.request("POST", FORKS if fork else CONVERSATIONS, wanted, reply=Conversation, machine=machine)
    path = f"{CONVERSATIONS}/{conversation.id}"
    if repository:
        _require_repository(conversation, repositories.normalize(repository))
    workplace.require_place(client, conversation, folder, None if fork else machine)
    attach += tuple(workplace.upload_all(client, upload, conversation.machine_id))
    changes = {"agent": agent, "mode": mode, "model": model}
    if any(value not in (None, getattr(conversation, name)) for name, value in changes.items()):
        client.request("PATCH", path, changes)
    message = {"text": words, "attachments": attach, "mode": mode}
    receipt = client.request("POST", f"{path}/messages", message, reply=Receipt)
    if no_wait and as_json:
        print_json(receipt)
        return
    if no_wait:
        click.echo(conversation.id)
        return
    printer = Reporter(sys.stderr, receipt.message_id) if as_json else Printer(sys.stdout, sys.stderr)
    if not conversation.last_seq and conversation.id != DEFAULT_CONVERSATION:
        printer.note(f"Started a conversation. Go on with: roost send --to {conversation.id}")
    if fork:
        name = client.request("GET", "/api/v1/machine", machine=conversation.machine_id)["name"]
        printer.note(f"It works in {name}. Keep its work with: roost machine merge {name}")
    try:
        ended = asyncio.run(watch_turn(ApiChat(client, conversation.id), receipt.seq, receipt.message_id, printer))
    except KeyboardInterrupt:
        client.request("POST", f"{path}/stop")
        sys.exit(INTERRUPTED_STATUS)
    if isinstance(printer, Reporter):
        print_json(printer.report(receipt, ended, client.request("GET", path, reply=Conversation)))
    if ended.outcome != "done":
        raise RoostError(ended.detail)


def _require_repository(conversation: Conversation, wanted: Repository) -> None:
    held = conversation.repository
    if not held or held.url != wanted.url or wanted.branch not in ("", held.branch):
        raise ConflictError(f"The conversation {conversation.id} is not on that repository and branch. Leave out --to.")
    if wanted.setup not in ("", held.setup):
        raise ConflictError(f"The conversation {conversation.id} has another set-up command. Leave out --to.")


def _read_input() -> str:
    try:
        return decode(sys.stdin.buffer.read(), errors="strict")
    except UnicodeDecodeError:
        raise RoostError("The input is not text. Send it with --upload.") from None
