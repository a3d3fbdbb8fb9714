"""`roost doctor`: what this host can do, and what it should change."""

import asyncio
import sys
from collections.abc import Awaitable, Callable

import click
import msgspec

from roost_server.egress.settings import EgressSettings
from roost_server.gateway.app_files import BUNDLE
from roost_server.gateway.listener import bind
from roost_server.gateway.settings import GatewaySettings, split_address
from roost_server.machines.checks import check_driver, check_room
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_server.store.disk import state_lock
from roost_server.vms.checks import Finding
from roost_vm.errors import ConflictError, RoostError

Check = Callable[[Settings], Awaitable[list[Finding]]]
"""It may raise a `RoostError`, which becomes an error finding. It changes nothing, and calls no other host."""

COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


async def check_gateway(settings: Settings) -> list[Finding]:
    gateway = settings.section(GatewaySettings)
    if _server_is_running(settings):
        findings = [Finding("ok", "A roost server is running on this state folder.")]
    else:
        bind(*split_address("listen", gateway.listen)).close()
        findings = [Finding("ok", f"The gateway can listen on {gateway.listen}.")]
    if not (gateway.public_url or "").startswith("https://"):
        findings.append(Finding("warning", "A phone needs HTTPS to install the app and get pushes: set --public-url."))
    if not (BUNDLE / "index.html").is_file():
        findings.append(Finding("warning", "The app is not built, so only the CLI works: run `make app`."))
    return findings


def _server_is_running(settings: Settings) -> bool:
    try:
        with state_lock(settings.state_dir):
            return False
    except ConflictError:
        return True
    except OSError:
        return False


async def check_model(settings: Settings) -> list[Finding]:
    egress = settings.section(EgressSettings)
    if egress.anthropic_api_key:
        return [Finding("ok", f"A model key is set, for {egress.inference_url}.")]
    return [Finding("warning", "ANTHROPIC_API_KEY is not set. Terminals work; chat needs it, or a key set in the app.")]


CHECKS: tuple[Check, ...] = (check_driver, check_room, check_gateway, check_model)


async def examine(settings: Settings) -> list[Finding]:
    findings = []
    for check in CHECKS:
        try:
            findings += await check(settings)
        except RoostError as error:
            findings.append(Finding("error", str(error)))
    return list(dict.fromkeys(findings))


@click.command()
@click.option("--driver", help="Check this driver in place of the one that `roost up` would use.")
@click.option("--json", "as_json", is_flag=True)
def doctor(driver: str | None, as_json: bool) -> None:
    """Check this host, and say what to change. Exits with 1 if roost cannot run."""
    findings = asyncio.run(examine(load_settings(driver=driver)))
    if as_json:
        click.echo(msgspec.json.encode([finding._asdict() for finding in findings]))
    else:
        for finding in findings:
            click.echo(f"{click.style(finding.level.ljust(7), fg=COLOURS[finding.level])}  {finding.text}")
    sys.exit(any(finding.level == "error" for finding in findings))
