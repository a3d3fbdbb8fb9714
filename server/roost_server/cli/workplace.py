"""The options that say where a conversation works, and the files that go there with a message."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from roost_server.cli.client import Client
from roost_server.files.shapes import MAX_UPLOAD_BYTES, TOO_LARGE
from roost_vm.errors import ConflictError, NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.agent_chat import Conversation
from roost_vm.link.messages.agent_events import Repository
from roost_vm.link.messages.files import Found, Written

F = TypeVar("F", bound=Callable[..., Any])


def repository_options(purpose: str) -> Callable[[F], F]:
    repo = click.option("--repo", metavar="URL", help=purpose)
    branch = click.option("--branch", default="", help="The branch of --repo to check out or create.")
    setup = click.option("--setup", default="", metavar="COMMAND", help="Run after cloning, in place of .roost/setup.")
    return lambda command: repo(branch(setup(command)))


def repository_from(repo: str | None, branch: str, setup: str) -> Repository | None:
    if (branch or setup) and not repo:
        raise click.UsageError(f"{'--branch' if branch else '--setup'} needs --repo.")
    return Repository(repo, branch, setup) if repo else None


def find_folder(client: Client, given: str, machine: str | None) -> str:
    """Its absolute path in the machine."""
    try:
        with client.open("GET", "/api/v1/files/entry", path=given or "~", machine=machine) as answer:
            found = msgspec.json.decode(answer.read(), type=Found)
    except NotFoundError as error:
        if not Path(given).is_relative_to(Path.home()):
            raise
        meant = Path("~", Path(given).relative_to(Path.home()))
        raise NotFoundError(f"{error} If your shell put in this computer's home, quote it: --cwd '{meant}'") from None
    if found.entry.kind != "folder":
        raise RoostError(f"{found.path} is not a folder.")
    return found.path


def require_place(client: Client, conversation: Conversation, folder: str | None, machine: str | None) -> None:
    """One that existed keeps its place, so the message must not go to another than the user named."""
    theirs = conversation.machine_id
    if machine and _machine_id(client, machine) != _machine_id(client, theirs):
        raise ConflictError(f"The conversation {conversation.id} is in another machine. Add --new, or leave out --to.")
    if folder not in (None, conversation.directory) and find_folder(client, conversation.directory, theirs) != folder:
        raise ConflictError(f"The conversation {conversation.id} works in {conversation.directory}. Leave out --to.")


def _machine_id(client: Client, name: str | None) -> str:
    return str(client.request("GET", "/api/v1/machine", machine=name)["id"])


def upload_all(client: Client, files: Sequence[Path], machine: str | None) -> list[str]:
    """To `~/uploads`, as the app does, replacing nothing. Returns their paths there."""
    paths = []
    for file in files:
        if file.stat().st_size > MAX_UPLOAD_BYTES:
            raise TooLargeError(f"{file}: {TOO_LARGE}")
        name = file.name.encode(errors="replace").decode()
        query = {"path": f"uploads/{name}", "existing": "rename", "machine": machine}
        with file.open("rb") as source, client.open("PUT", "/api/v1/files/content", source, **query) as answer:
            paths.append(msgspec.json.decode(answer.read(), type=Written).path)
    return paths
