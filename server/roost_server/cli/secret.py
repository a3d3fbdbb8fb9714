"""`roost secret`: model keys, tokens and the git identity, which stay on the server."""

import sys
from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.egress.shapes import MAX_SECRET_CHARACTERS, NewSecret, SecretInfo, SecretKind, VersionedGitIdentity
from roost_server.inference.shapes import ModelKeyStatus, NewModelKey
from roost_vm.decoding import decode
from roost_vm.errors import RoostError

MODEL = "model"
GIT_IDENTITY = "/api/v1/git-identity"
shared_option = click.option("--shared", is_flag=True, help="For every user (admins only).")


@click.group()
def secret() -> None:
    """Keep keys and tokens on the server. Machines get only placeholders."""


@secret.command("set")
@click.argument("name")
@click.option("--host", "hosts", multiple=True, metavar="HOST", help="Where it may be sent. Repeat for several.")
@click.option("--kind", type=click.Choice(["github", "git", "header"]), help="By default `header`, or `github`.")
@click.option("--header", default="authorization", show_default=True, help="The header that carries it.")
@click.option("--username", default="x-access-token", show_default=True, help="What git sends with the token.")
@click.option("--variable", metavar="NAME", help="An environment variable to hold its placeholder.")
@click.option("--git-name", metavar="NAME", help="Also set the name on commits.")
@click.option("--git-email", metavar="EMAIL", help="Also set the email on commits.")
@click.option("--workspace", default="", metavar="ID", help="For a model key that belongs to no workspace.")
@click.option("--no-check", is_flag=True, help="Keep a model key without trying it.")
@click.option("--yes", "-y", is_flag=True, help="Replace one of that name without asking.")
@shared_option
def set_secret(
    name: str,
    hosts: tuple[str, ...],
    kind: SecretKind | None,
    header: str,
    username: str,
    variable: str | None,
    git_name: str | None,
    git_email: str | None,
    workspace: str,
    no_check: bool,
    yes: bool,
    shared: bool,
) -> None:
    """Set a secret, read from a prompt or standard input.

    NAME is `model` for a model key, `github` for a GitHub token, or any other name with --host. At a prompt, it
    asks before it replaces one; with standard input, it says that it did.
    """
    client = Client.from_environment()
    if name == MODEL and (hosts or kind or variable):
        raise RoostError("The model key takes no --host, --kind or --variable. Give this secret another name.")
    version, existing = _find(client, name, shared)
    asked = bool(version) and sys.stdin.isatty() and not yes
    if asked:
        click.confirm(f"Replace {existing}? Its value cannot be recovered.", abort=True, err=True)
    value = _read_value(name)
    if name == MODEL:
        client.request("PUT", _path(name, shared), NewModelKey(value, not no_check, version, workspace))
        click.echo(f"The {'shared' if shared else 'personal'} model key is set.")
    else:
        new = NewSecret(value, kind, hosts, header, username, variable, version)
        info = client.request("PUT", _path(name, shared), new, reply=SecretInfo)
        click.echo(f"{info.name} is set, for {', '.join(info.hosts)}.")
    if version and not asked:
        click.echo(f"This replaced {existing}.", err=True)
    if git_name is not None or git_email is not None:
        _change_identity(client, git_name, git_email)


@secret.command("git")
@click.option("--name", help="The name on commits.")
@click.option("--email", help="The email on commits.")
def git_identity(name: str | None, email: str | None) -> None:
    """Show or set who commits in your machine."""
    _change_identity(Client.from_environment(), name, email)


@secret.command("list")
def list_secrets() -> None:
    """List secrets. Values are never shown."""
    client = Client.from_environment()
    key = client.request("GET", _path(MODEL, shared=False), reply=ModelKeyStatus)
    rows = [(MODEL, "your own key" if key.own else "the server's key" if key.server else "not set")]
    for each in client.request("GET", "/api/v1/secrets", reply=list[SecretInfo]):
        whose = "(shared, but yours is used)" if each.overridden else "(shared)" if each.shared else None
        notes = [", ".join(each.hosts), each.variable and f"${each.variable}", whose]
        rows.append((each.name, "  ".join(filter(None, notes))))
    width = max(len(name) for name, _ in rows)
    for name, description in rows:
        click.echo(f"{name:{width}}  {description}")


@secret.command("remove")
@click.argument("name")
@shared_option
def remove_secret(name: str, shared: bool) -> None:
    """Remove a secret."""
    client = Client.from_environment()
    client.request("DELETE", _path(name, shared), version=_find(client, name, shared)[0])


def _find(client: Client, name: str, shared: bool) -> tuple[str, str]:
    """The version of what is stored under the name, which is empty if nothing is, and words for it."""
    if name == MODEL:
        key = client.request("GET", _path(MODEL, shared=False), reply=ModelKeyStatus)
        return (key.server_version, "the shared model key") if shared else (key.own_version, "your model key")
    for each in client.request("GET", "/api/v1/secrets", reply=list[SecretInfo]):
        if (each.name, each.shared) == (name, shared):
            return each.version, f"the {'shared ' if shared else ''}secret {name}, for {', '.join(each.hosts)}"
    return "", ""


def _path(name: str, shared: bool) -> str:
    prefix = "/api/v1/admin" if shared else "/api/v1"
    return f"{prefix}/model-key" if name == MODEL else f"{prefix}/secrets/{quote(name, safe='')}"


def _read_value(name: str) -> str:
    """Never from an argument, which other programs and the shell's history would see."""
    if sys.stdin.isatty():
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True))
    return decode(sys.stdin.buffer.read(4 * MAX_SECRET_CHARACTERS), "utf-8")


def _change_identity(client: Client, name: str | None, email: str | None) -> None:
    identity = client.request("GET", GIT_IDENTITY, reply=VersionedGitIdentity)
    if name is not None or email is not None:
        new = VersionedGitIdentity(
            identity.name if name is None else name, identity.email if email is None else email, identity.version
        )
        identity = client.request("PUT", GIT_IDENTITY, new, reply=VersionedGitIdentity)
    is_set = identity.name or identity.email
    click.echo(f"Commits are by {identity.name} <{identity.email}>." if is_set else "No git name or email is set.")
