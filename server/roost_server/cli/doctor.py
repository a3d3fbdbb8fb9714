"""`roost doctor`: what this host can do, and what it should change."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable

import click
import uvloop

from roost_server.cli.address import obstacles
from roost_server.cli.options import json_option
from roost_server.cli.printing import print_json
from roost_server.cli.serving import serving_options
from roost_server.control import AskAddress, control_link
from roost_server.deploy.lasting import lacks
from roost_server.deploy.settings import AcmeSettings
from roost_server.deploy.systemd import Systemd
from roost_server.deploy.tailscale import tailnet_url
from roost_server.http.app_files import BUNDLE
from roost_server.http.listener import bind
from roost_server.http.reach import phone_reach
from roost_server.http.settings import GatewaySettings, split_address
from roost_server.http.site import Site
from roost_server.inference.settings import InferenceSettings
from roost_server.machines.checks import check_bucket, check_driver, check_pool, check_room
from roost_server.machines.drivers.vm_checks import Finding
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_server.standby.fitness import check_standby
from roost_server.store.disk import state_lock
from roost_vm.drivers.sandbox.bubblewrap import own_copy_is_old
from roost_vm.errors import ConflictError, RoostError

Check = Callable[[Settings], Awaitable[list[Finding]]]
"""It may raise a `RoostError`, which becomes an error finding. It leaves nothing changed."""

COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


async def check_gateway(settings: Settings) -> list[Finding]:
    gateway = settings.section(GatewaySettings)
    if _server_is_running(settings):
        findings = [Finding("ok", "A roost server is running on this state folder.")]
    else:
        host, port = split_address("listen", gateway.listen)
        bind(host, port).close()
        if gateway.domain and not gateway.tls_cert:
            bind(*settings.section(AcmeSettings).address(host), "ROOST_ACME_LISTEN").close()
        findings = [Finding("ok", f"The gateway can listen on {gateway.listen}.")]
    if not (BUNDLE / "index.html").is_file():
        findings.append(Finding("warning", "The app is not built, so only the CLI works: run `make app`."))
    return findings


async def check_phone(settings: Settings) -> list[Finding]:
    """Judges the running server's address if there is one, since its flags may differ from this command's."""
    gateway = settings.section(GatewaySettings)
    url = Site(gateway).url
    if gateway.tailscale:
        tailnet = tailnet_url()
        url = gateway.public_url or tailnet
    problems = obstacles(gateway, url)
    if _server_is_running(settings):
        async with control_link(settings.state_dir) as link:
            url = await link.call(AskAddress(), str) if link else url
    if advice := phone_reach(url).advice:
        problems.insert(0, f"{url}: {advice}")
    fine = Finding("ok", f"A phone can install the app from {url}, if its DNS and firewall let it through.")
    return [Finding("warning", text) for text in problems] or [fine]


def _server_is_running(settings: Settings) -> bool:
    try:
        with state_lock(settings.state_dir):
            return False
    except ConflictError:
        return True
    except OSError:
        return False


async def check_model(settings: Settings) -> list[Finding]:
    inference = settings.section(InferenceSettings)
    if inference.anthropic_api_key:
        return [Finding("ok", f"A model key is set, for {inference.inference_url}.")]
    return [Finding("warning", "ANTHROPIC_API_KEY is not set. Chat needs it, or a key or provider set in the app.")]


async def check_unit(settings: Settings) -> list[Finding]:
    if os.geteuid() == 0 or not shutil.which("systemctl") or not Systemd(system=False).unit_file.exists():
        return []
    return [Finding("error", str(lack)) for lack in lacks(settings)]


async def check_bubblewrap(settings: Settings) -> list[Finding]:
    if own_copy_is_old():
        return [Finding("warning", "roost's copy of bubblewrap lacks an update: run `scripts/allow-sandboxes`.")]
    return []


CHECKS: tuple[Check, ...] = (
    *(check_driver, check_bubblewrap, check_room, check_pool, check_bucket),
    *(check_gateway, check_standby, check_unit, check_phone, check_model),
)


async def check_machine(settings: Settings) -> list[Finding]:
    from roost_server.cli.trials import try_a_machine  # It imports the whole server.

    click.echo("Starting a scratch machine. If its image has to be built, that takes minutes.", err=True)
    trying = asyncio.ensure_future(try_a_machine(settings))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, lambda: trying.cancelling() or trying.cancel())
    try:
        return await trying
    except asyncio.CancelledError:
        raise RoostError("The trial was interrupted, and its machine removed.") from None


async def examine(settings: Settings, checks: tuple[Check, ...] = CHECKS) -> list[Finding]:
    findings = []
    for check in checks:
        try:
            findings += await check(settings)
        except RoostError as error:
            findings.append(Finding("error", str(error)))
    return list(dict.fromkeys(findings))


@click.command()
@serving_options
@click.option("--full", is_flag=True, help="Also start a scratch machine, and try from inside what a user will need.")
@json_option
def doctor(full: bool, as_json: bool, **flags: object) -> None:
    """Check this host for `roost up` with these flags, and say what to change. Exits with 1 if roost cannot run."""
    # The trial knows of a key that was set in the app, too.
    checks = (*(check for check in CHECKS if check is not check_model), check_machine) if full else CHECKS
    findings = uvloop.run(examine(load_settings(**flags), checks))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            click.echo(f"{click.style(finding.level.ljust(7), fg=COLOURS[finding.level])}  {finding.text}")
    sys.exit(any(finding.level == "error" for finding in findings))
