"""`roost provider`: where models are served. The keys stay on the server."""

import sys
from typing import get_args
from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.cli.printing import print_json, print_table, printable
from roost_server.egress.shapes import MAX_SECRET_CHARACTERS
from roost_server.inference.shapes import ModelInfo, NewProvider, ProviderInfo
from roost_vm.decoding import decode
from roost_vm.errors import RoostError
from roost_vm.link.messages.providers import Api

shared_option = click.option("--shared", is_flag=True, help="For every user (admins only).")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def provider() -> None:
    """Use models from Ollama, vLLM, llama.cpp, OpenRouter, OpenAI or any server that speaks as they do."""


@provider.command()
@click.argument("name")
@click.option("--api", type=click.Choice(get_args(Api)), required=True, help="`openai` is Chat Completions.")
@click.option("--url", required=True, help="Its address, as the server reaches it.")
@click.option("--model", default="", help="The one to use where nobody has chosen. By default the first that it lists.")
@click.option("--no-check", is_flag=True, help="Keep it without asking for its models.")
@click.option("--yes", "-y", is_flag=True, help="Replace one of that name without asking.")
@shared_option
def add(name: str, api: Api, url: str, model: str, no_check: bool, yes: bool, shared: bool) -> None:
    """Add a provider. Its key, if it takes one, is read from a prompt or standard input.

    At a prompt, it asks before it replaces one; with standard input, it says that it did.
    """
    client = Client.from_environment()
    earlier = _find(_all(client), name, shared)
    asked = earlier and sys.stdin.isatty() and not yes
    if asked:
        click.confirm(f"Replace the provider {name}? Its key cannot be recovered.", abort=True, err=True)
    new = NewProvider(api, url, _read_key(name) or None, model, not no_check, earlier.version if earlier else "")
    added = _find(client.request("PUT", _path(name, shared), new, reply=list[ProviderInfo]), name, shared)
    start = printable(added.model) if added and added.model else "MODEL"
    click.echo(f"{name} is added{' for everyone' if shared else ''}. Try: roost send --model {name}/{start} Hello")
    if earlier and not asked:
        click.echo("This replaced the provider of that name.", err=True)


@provider.command("list")
@json_option
def list_providers(as_json: bool) -> None:
    """List providers, with the base URL of each for programs in a machine. Keys are never shown."""
    providers = _all(Client.from_environment())
    if as_json:
        print_json(providers)
    elif not providers:
        click.echo("There is no provider. Add one with `roost provider add`, or a key with `roost secret set model`.")
    else:
        rows = ((each.name, each.api, _whose(each), each.url or "-", each.machine_url) for each in providers)
        print_table(("NAME", "API", "WHOSE", "ADDRESS", "IN A MACHINE"), rows)


@provider.command()
@click.argument("name", required=False)
@json_option
def models(name: str | None, as_json: bool) -> None:
    """List the models of one provider or of all, as `roost send --model` takes them."""
    query = {"provider": name} if name else {}
    found = Client.from_environment().request("GET", "/api/v1/models", reply=list[ModelInfo], **query)
    if as_json:
        print_json(found)
    else:
        print_table(("MODEL", "NAME"), ((each.id, each.name) for each in found))


@provider.command()
@click.argument("name")
@shared_option
def remove(name: str, shared: bool) -> None:
    """Remove a provider and its key. Conversations on it need another model to go on."""
    client = Client.from_environment()
    providers = _all(client)
    found = _find(providers, name, shared)
    if not (found or shared) and _find(providers, name, shared=True):
        raise RoostError(f"{name} is shared. An admin can remove it for everyone with --shared.")
    client.request("DELETE", _path(name, shared), version=found.version if found else None)


def _all(client: Client) -> list[ProviderInfo]:
    return client.request("GET", "/api/v1/providers", reply=list[ProviderInfo])


def _find(providers: list[ProviderInfo], name: str, shared: bool) -> ProviderInfo | None:
    return next((each for each in providers if (each.name, each.shared) == (name, shared)), None)


def _whose(each: ProviderInfo) -> str:
    return "shared, but yours is used" if each.overridden else "shared" if each.shared else "yours"


def _path(name: str, shared: bool) -> str:
    return f"/api/v1{'/admin' if shared else ''}/providers/{quote(name, safe='')}"


def _read_key(name: str) -> str:
    """Never from an argument, which other programs and the shell's history would see."""
    if sys.stdin.isatty():
        return str(click.prompt(f"Key of {name} (Enter for none)", "", hide_input=True, show_default=False, err=True))
    return decode(sys.stdin.buffer.read(4 * MAX_SECRET_CHARACTERS), "utf-8").strip()
