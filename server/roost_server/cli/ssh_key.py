"""`roost ssh-key`: the public keys that may log in by SSH."""

import sys
import time
from pathlib import Path

import click

from roost_server.cli.client import Client
from roost_server.ssh.shapes import AddKey, KeyView, SshStatus
from roost_vm.decoding import decode
from roost_vm.errors import NotFoundError, RoostError

USUAL_KEYS = ("id_ed25519.pub", "id_ed25519_sk.pub", "id_ecdsa.pub", "id_ecdsa_sk.pub", "id_rsa.pub")


@click.group("ssh-key")
def ssh_key() -> None:
    """Add, list and remove the keys that may log in by SSH."""


@ssh_key.command()
@click.argument("file", required=False)
@click.option("--name", default="", help="By default, the key's comment.")
def add(file: str | None, name: str) -> None:
    """Register the public key in FILE (- for standard input; by default your usual one in ~/.ssh)."""
    client = Client.from_environment()
    key = client.request("POST", "/api/v1/ssh/keys", AddKey(_read_key(file), name), reply=KeyView)
    click.echo(f"Added {key.name} ({key.fingerprint}).")
    _say_how(client.request("GET", "/api/v1/ssh", reply=SshStatus))


@ssh_key.command("list")
def list_keys() -> None:
    """Show your keys, and how to connect."""
    status = Client.from_environment().request("GET", "/api/v1/ssh", reply=SshStatus)
    for key in status.keys:
        used = time.strftime("used %Y-%m-%d", time.localtime(key.last_used)) if key.last_used else "never used"
        click.echo(f"{key.id}  {key.fingerprint}  {used:15}  {key.name}")
    if not status.keys:
        click.echo("You have no keys. Add one with `roost ssh-key add`.")
    _say_how(status)


@ssh_key.command()
@click.argument("key")
def remove(key: str) -> None:
    """Remove the KEY with that id, name or fingerprint, and end its connections."""
    client = Client.from_environment()
    keys = client.request("GET", "/api/v1/ssh", reply=SshStatus).keys
    matches = [each for each in keys if key in (each.id, each.name, each.fingerprint)]
    if not matches:
        raise NotFoundError(f"You have no key {key!r}. `roost ssh-key list` shows yours.")
    if len(matches) > 1:
        raise RoostError(f"{len(matches)} keys are named {key!r}. Give the id that `roost ssh-key list` shows.")
    client.request("DELETE", f"/api/v1/ssh/keys/{matches[0].id}")
    click.echo(f"Removed {matches[0].name}.")


def _say_how(status: SshStatus) -> None:
    if status.command:
        click.echo(f"Connect with: {status.command}\nThe host key is {status.host_fingerprint}.")
    else:
        click.echo("This server has no SSH port, so keys are not used. `roost ssh-config` works without one.")


def _read_key(file: str | None) -> str:
    usual = (Path.home() / ".ssh" / name for name in USUAL_KEYS)
    path = Path(file) if file else next(filter(Path.exists, usual), None)
    if path is None:
        raise NotFoundError("There is no public key in ~/.ssh. Make one with `ssh-keygen -t ed25519`.")
    try:
        data = sys.stdin.buffer.read() if file == "-" else path.read_bytes()
    except OSError as error:
        raise RoostError(f"Cannot read {path}: {error.strerror}.") from None
    text = decode(data)
    if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
        raise RoostError(f"{path} is a private key, and was not sent. Give the public one, whose name ends in .pub.")
    return text
