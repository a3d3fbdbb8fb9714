"""`roost conversation stop`, `delete`, `set`, `options` and `defaults`."""

import click

from roost_harness.text import printable
from roost_server.cli.client import Client
from roost_server.cli.options import confirm, json_option, yes_option
from roost_server.cli.printing import print_json, print_table
from roost_server.cli.viewing import id_argument, open_conversation
from roost_server.conversations.shapes import AgentPreferences
from roost_vm.link.messages.agent_events import Offered

mode_option = click.option("--mode", type=click.Choice(["ask", "edits", "auto"]), help="What needs your approval.")
model_option = click.option("--model", metavar="[PROVIDER/]MODEL", help="The model.")


@click.command()
@id_argument
def stop(conversation_id: str) -> None:
    """End the conversation's turn, with its command and its task agents."""
    client, conversation, path = open_conversation(conversation_id)
    client.request("POST", f"{path}/stop")
    click.echo("It had no turn open." if conversation.state == "idle" else "Stopped.")


@click.command()
@id_argument
@yes_option
def delete(conversation_id: str, yes: bool) -> None:
    """Stop a conversation and delete it, with its task agents. Files in the machine stay."""
    client, conversation, path = open_conversation(conversation_id)
    name = printable(f"{conversation.id} ({conversation.title or 'untitled'})")
    confirm(yes, f"This deletes {name} for good. Memory's git history still keeps its text.")
    client.request("DELETE", path)
    click.echo(f"Deleted {name}.")


@click.command("set")
@id_argument
@click.option("--title", help="Its title.")
@mode_option
@model_option
@click.option("--agent", metavar="NAME", help="The agent that answers.")
@click.option("--option", "given", multiple=True, metavar="NAME=VALUE", help="One of those that `options` lists.")
def change(conversation_id: str, given: tuple[str, ...], **wanted: str | None) -> None:
    """Rename a conversation, or change how it goes on."""
    if not given and all(value is None for value in wanted.values()):
        raise click.UsageError("Say what to change.")
    if not all("=" in each for each in given):
        raise click.UsageError("--option takes NAME=VALUE.")
    client, _, path = open_conversation(conversation_id)
    client.request("PATCH", path, {**wanted, "choices": dict(each.split("=", 1) for each in given)})


@click.command()
@id_argument
@json_option
def options(conversation_id: str, as_json: bool) -> None:
    """List the options and slash commands of an agent that you brought."""
    client, _, path = open_conversation(conversation_id)
    offered = client.request("GET", f"{path}/offered", reply=Offered)
    if as_json:
        print_json(offered)
        return
    if offered.options:
        rows = [(each.id, each.value, ", ".join(one.value for one in each.choices)) for each in offered.options]
        print_table(("OPTION", "NOW", "VALUES"), rows)
    if offered.commands:
        print_table(("COMMAND", "DOES"), [(f"/{each.name} {each.hint}", each.description) for each in offered.commands])
    if not (offered.options or offered.commands):
        click.echo("Its agent has offered none. An agent that you bring does so in its first turn.")


@click.command()
@mode_option
@model_option
@click.option("--max-steps", type=int, metavar="N", help="The limit of steps in one turn.")
@click.option("--max-tokens", type=int, metavar="N", help="The limit of tokens in one turn.")
@click.option("--placement", type=click.Choice(["guest", "host"]), help="Where roost's own agent runs.")
def defaults(**wanted: str | int | None) -> None:
    """Show or change what new conversations start with, and the limits of every turn."""
    changing = any(value is not None for value in wanted.values())
    method, body = ("PATCH", wanted) if changing else ("GET", None)
    now = Client.from_environment().request(method, "/api/v1/agent", body, reply=AgentPreferences)
    for name in ("agent", "mode", "model", "max_steps", "max_tokens", "placement"):
        click.echo(printable(f"{name.replace('_', '-'):11} {getattr(now, name)}"))


COMMANDS = (stop, delete, change, options, defaults)
