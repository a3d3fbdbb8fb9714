"""`roost ssh-config`: a Host block with which ssh and editors reach a machine through the gateway."""

import hashlib
import os
import re
import shlex
import stat
import sys
from pathlib import Path

import click

from roost_server.cli.client import Client, login_path, saved_login
from roost_server.cli.options import machine_option
from roost_server.ssh.shapes import SshHost
from roost_server.store.disk import write_private
from roost_vm.errors import ConflictError, NotFoundError, RoostError

NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9._-]*"


@click.command("ssh-config")
@machine_option
@click.option("--name", help="What ssh and editors call the machine. By default roost, or roost-MACHINE.")
@click.option("--install", "action", flag_value="install", help="Put the block in ~/.ssh/config, or renew it there.")
@click.option("--remove", "action", flag_value="remove", help="Take it out again.")
def ssh_config(machine: str | None, name: str | None, action: str | None) -> None:
    """Print a Host block for ssh and editors. It uses this computer's login, and needs no key and no SSH port."""
    name = name or re.sub(r"[^a-z0-9._]+", "-", f"roost {machine or ''}".lower()).strip("-")
    if not re.fullmatch(NAME_PATTERN, name):
        raise RoostError(f"{name!r} cannot name a host. Use letters, digits, '.', '_' and '-'.")
    config = Path.home() / ".ssh" / "config"
    try:
        if action == "remove":
            _remove(config, name)
            click.echo(f"Removed {name} from {config}.")
            return
        client = Client.from_environment()
        block = _host_block(name, client.url, client.request("GET", "/api/v1/ssh/host", reply=SshHost, machine=machine))
        if action == "install":
            _install(config, name, block)
    except OSError as error:
        raise RoostError(f"Cannot use {error.filename}: {error.strerror}.") from None
    if action == "install":
        click.echo(f"Added {name} to {config}. Run `ssh {name}`, or choose {name} as your editor's SSH host.")
    else:
        click.echo(block, nl=False)
    if not (saved := saved_login(login_path())) or saved.url != client.url:
        click.echo("It works only where ROOST_URL and ROOST_TOKEN are set. For an editor, run `roost login`.", err=True)


def _host_block(name: str, url: str, host: SshHost) -> str:
    """Also pins the host's key, in a file beside the saved login."""
    login = login_path().absolute()
    alias = f"roost-{hashlib.sha256(url.encode()).hexdigest()[:12]}"
    known_hosts = login.with_name(f"{alias}.known_hosts")
    login.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(known_hosts, f"{alias} {host.host_key}\n".encode())
    # An editor has neither a shell's PATH nor its variables. -P keeps the current folder's modules from being imported.
    proxy = [sys.executable, "-P", "-m", "roost_server", "ssh-proxy", url, "--login", str(login)]
    options = {
        "User": host.user,
        "ProxyCommand": shlex.join(proxy + (["--machine", host.machine_id] if host.machine_id else [])),
        "HostKeyAlias": alias,
        "UserKnownHostsFile": '"' + re.sub(r'(["\\])', r"\\\1", str(known_hosts)) + '"',
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
        "ServerAliveInterval": "30",
    }
    if not all(map(str.isprintable, options.values())):
        raise RoostError(f"ssh cannot read a path with control characters, as in {str(login)!r} or {sys.executable!r}.")
    return f"Host {name}\n" + "".join(f"  {key} {value.replace('%', '%%')}\n" for key, value in options.items())


def _marks(name: str) -> tuple[str, str]:
    return f"# roost ssh-config: start of {name}", f"# roost ssh-config: end of {name}"


def _without_block(text: str, name: str) -> str:
    start, end = map(re.escape, _marks(name))
    return re.sub(rf"(?ms)^{start}\r?$.*?^{end}\r?$\n?", "", text)


def _install(config: Path, name: str, block: str) -> None:
    """ssh takes the first value that it finds, so the block goes first. `Host *` gives what follows its old scope."""
    rest = _without_block(_read(config), name)
    for names in re.findall(r"(?im)^[ \t]*Host[ \t=]+([^#\r\n]*)", rest):
        if name in names.replace('"', "").split():
            raise ConflictError(f"{config} has a host {name} of your own. Remove that, or choose another with --name.")
    start, end = _marks(name)
    _write(config, f"{start}\n{block}Host *\n{end}\n{rest}")


def _remove(config: Path, name: str) -> None:
    if (rest := _without_block(text := _read(config), name)) == text:
        raise NotFoundError(f"`roost ssh-config` has put no host {name} in {config}. Give its --name or --machine.")
    _write(config, rest)


def _read(config: Path) -> str:
    """To ssh it is bytes, and each of the user's is kept."""
    return os.fsdecode(config.read_bytes()) if config.exists() else ""


def _write(config: Path, text: str) -> None:
    config.parent.mkdir(mode=0o700, exist_ok=True)
    real = config.resolve()  # It may be a link into a dotfiles repository.
    mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else 0o600
    write_private(real, os.fsencode(text))
    real.chmod(mode)
