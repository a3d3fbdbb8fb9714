"""`roost schedule`."""

import asyncio
import sys
from urllib.parse import quote

import click

from roost_harness.console import Printer, watch_turn
from roost_harness.text import headline, printable
from roost_server.agent.shapes import Schedule
from roost_server.cli.client import Client
from roost_server.cli.conversations import MODES, local_time
from roost_server.cli.options import json_option, machine_option
from roost_server.cli.printing import print_json
from roost_server.cli.send import INTERRUPTED_STATUS, ApiChat, find_conversation
from roost_server.cli.workplace import repository_from, repository_options
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_chat import Receipt

SCHEDULES = "/api/v1/schedules"

id_argument = click.argument("schedule_id", metavar="ID")
mode_option = click.option("--mode", type=MODES, help="What needs your approval in its conversation.")
agent_option = click.option("--agent", metavar="NAME", help="The agent that answers in its conversation.")


def _path(schedule_id: str) -> str:
    return f"{SCHEDULES}/{quote(schedule_id, safe='')}"


def _change(schedule_id: str, wanted: object) -> None:
    _show(Client.from_environment().request("PATCH", _path(schedule_id), wanted, reply=Schedule))


def _show(each: Schedule) -> None:
    due = f"next {', '.join(map(local_time, each.upcoming))}" if each.upcoming else "paused"
    click.echo(
        f"{each.id}  {each.when} in {each.time_zone} ({due})  {each.mode}  {each.agent}  {headline(each.text, 60)}"
    )
    if each.repository:
        click.echo(printable(f"    in {each.repository.url} {each.repository.branch}".rstrip()))
    if last := each.last_result:
        where = f", conversation {each.conversation_id}" * bool(each.conversation_id)
        said = f": {headline(last.summary, 200)}" * bool(last.summary)
        click.echo(f"    last run {last.state.replace('_', ' ')} ({local_time(last.at)}{where}){said}")


@click.group()
def schedule() -> None:
    """Messages that are sent to your agent at set times."""


@schedule.command()
@click.argument("when")
@click.argument("text", nargs=-1, required=True)
@click.option("--to", metavar="ID", help="The conversation. By default the schedule gets one of its own.")
@mode_option
@agent_option
@machine_option
@repository_options("Work in a clone of this repository, brought up to date before each run.")
def add(
    when: str,
    text: tuple[str, ...],
    to: str | None,
    mode: str | None,
    agent: str | None,
    machine: str | None,
    repo: str | None,
    branch: str,
    setup: str,
) -> None:
    """Send TEXT at WHEN, such as "every weekday at 8" or "in 20 minutes", in your account's time zone."""
    repository = repository_from(repo, branch, setup)
    client = Client.from_environment()
    conversation_id = to and find_conversation(client, to).id
    body = {"when": when, "text": " ".join(text), "conversation_id": conversation_id, "mode": mode, "agent": agent}
    _show(client.request("POST", SCHEDULES, {**body, "machine": machine, "repository": repository}, reply=Schedule))


@schedule.command("list")
@json_option
def list_schedules(as_json: bool) -> None:
    """List them, each with its last result."""
    schedules = Client.from_environment().request("GET", SCHEDULES, reply=list[Schedule])
    if as_json:
        print_json(schedules)
        return
    for each in schedules:
        _show(each)


@schedule.command("set")
@id_argument
@click.option("--when", help="Its times.")
@click.option("--text", help="Its message.")
@mode_option
@agent_option
@repository_options("Move it to a new conversation, in a clone of this repository.")
@click.option("--no-repo", is_flag=True, help="Move it out of its repository, to a new conversation.")
def change(schedule_id: str, repo: str | None, branch: str, setup: str, no_repo: bool, **given: str | None) -> None:
    """Change one."""
    repository = repository_from(repo, branch, setup)
    if repository and no_repo:
        raise click.UsageError("--repo and --no-repo do not go together.")
    wanted: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    if repository or no_repo:
        wanted["repository"] = repository
    if not wanted:
        raise click.UsageError("Say what to change.")
    _change(schedule_id, wanted)


@schedule.command()
@id_argument
def pause(schedule_id: str) -> None:
    """Send nothing until it is resumed."""
    _change(schedule_id, {"paused": True})


@schedule.command()
@id_argument
def resume(schedule_id: str) -> None:
    """Go on from its next time. Those that it missed are not made up for."""
    _change(schedule_id, {"paused": False})


@schedule.command()
@id_argument
@click.option("--no-wait", is_flag=True, help="Print the conversation's id once the message is stored, and exit.")
def run(schedule_id: str, no_wait: bool) -> None:
    """Send its message now, even if it is paused, and stream the answer. Ctrl-C stops the turn."""
    client = Client.from_environment()
    receipt = client.request("POST", f"{_path(schedule_id)}/run", reply=Receipt)
    if no_wait:
        click.echo(receipt.conversation_id)
        return
    chat, printer = ApiChat(client, receipt.conversation_id), Printer(sys.stdout, sys.stderr)
    try:
        ended = asyncio.run(watch_turn(chat, receipt.seq, receipt.message_id, printer))
    except KeyboardInterrupt:
        client.request("POST", f"/api/v1/conversations/{receipt.conversation_id}/stop")
        sys.exit(INTERRUPTED_STATUS)
    if ended.outcome != "done":
        raise RoostError(ended.detail)


@schedule.command()
@id_argument
def remove(schedule_id: str) -> None:
    """Delete one."""
    Client.from_environment().request("DELETE", _path(schedule_id))
