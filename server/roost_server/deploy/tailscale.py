"""HTTPS on a tailnet: `tailscale serve` ends TLS and passes requests to loopback."""

import asyncio
import contextlib
import logging
import shutil
import subprocess
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from roost_server.deploy.https import Https
from roost_server.http.settings import HTTPS_PORT
from roost_server.http.site import Site
from roost_vm.errors import ConflictError, RoostError
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)
T = TypeVar("T")

COMMAND_SECONDS = 30
CERTIFICATE_SECONDS = 120
LOOK_SECONDS = 60


class _Status(msgspec.Struct, rename="pascal"):
    backend_state: str
    cert_domains: list[str] | None = None


class _Handler(msgspec.Struct, rename="pascal"):
    proxy: str = ""


class _Site(msgspec.Struct, rename="pascal"):
    handlers: dict[str, _Handler] = {}


class _Served(msgspec.Struct, rename="pascal"):
    web: dict[str, _Site] | None = None


def tailnet_url() -> str:
    """This host's HTTPS address on its tailnet, or a `RoostError` with the step that is missing."""
    return f"https://{_host_name()}"


def _host_name() -> str:
    status = _ask(_Status, "status")
    if not status or status.backend_state != "Running":
        raise RoostError("Tailscale is not connected: run `sudo tailscale up`.")
    if not status.cert_domains:
        raise RoostError("This tailnet has no HTTPS: turn on MagicDNS and HTTPS under DNS in Tailscale's console.")
    return status.cert_domains[0].rstrip(".")


class Tailscale(Https):
    carries_ports = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._tasks = Tasks()
        self._served: set[int] = set()
        self._changing = asyncio.Lock()  # Tailscale refuses one of two changes that are made at once.

    async def start(self) -> None:
        await self._serve(urlsplit(self._site.url).port or HTTPS_PORT, self._site.port)
        name = await asyncio.to_thread(_host_name)
        try:  # Tailscale would otherwise order it during the first visit. This keeps no copy, and shows no key.
            await asyncio.to_thread(_run, "cert", "--cert-file=-", name, seconds=CERTIFICATE_SECONDS)
        except RoostError as error:
            log.error("Tailscale has no certificate for %s yet, so visits may hang or fail. %s", name, error)
        self._tasks.spawn(_report_new_names(name))

    async def stop(self) -> None:
        await self._tasks.close()
        for port in sorted(self._served):
            await self.close_port(port)

    async def open_name(self, user_id: str, name: str) -> None:
        raise RoostError("On a tailnet, previews use ports. Ask the admin to unset preview_domain.")

    async def open_port(self, port: int) -> None:
        await self._serve(port, port)

    async def close_port(self, port: int) -> None:
        async with self._changing:
            if port in self._served:
                self._served.remove(port)
                try:
                    await asyncio.to_thread(_run, "serve", f"--https={port}", "--set-path=/", "off")
                except RoostError as error:
                    log.warning("Tailscale may still serve port %d. %s", port, error)

    async def _serve(self, port: int, local_port: int) -> None:
        async with self._changing:
            if port not in self._served:
                await asyncio.to_thread(_serve, port, f"http://127.0.0.1:{local_port}")
                self._served.add(port)


async def _report_new_names(known: str) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        with contextlib.suppress(RoostError):
            if (name := await asyncio.to_thread(_host_name)) != known:
                log.error("This host is now %s, so %s no longer works. Restart roost, and pair again.", name, known)
                known = name


def _serve(port: int, target: str) -> None:
    """What a killed server left behind is taken over. What another program put there is not."""
    served, name = _ask(_Served, "serve", "status"), _host_name()
    site = ((served and served.web) or {}).get(f"{name}:{port}")  # What is under an earlier name serves nothing.
    if site and any(handler.proxy != target for handler in site.handlers.values()):
        raise ConflictError(
            f"Tailscale already serves something else on port {port}. Run `tailscale serve --https={port} off` "
            f"(`tailscale serve reset` clears all), or give roost another port: --public-url https://{name}:8443."
        )
    _run("serve", "--bg", f"--https={port}", target)


def _ask(kind: type[T], *arguments: str) -> T | None:
    try:
        answer: T | None = msgspec.json.decode(_run(*arguments, "--json").strip() or "null", type=kind | None)
    except msgspec.DecodeError as error:
        raise RoostError(f"Cannot read what `tailscale {' '.join(arguments)}` says ({error}). Upgrade it.") from None
    return answer


def _run(*arguments: str, seconds: float = COMMAND_SECONDS) -> str:
    if not (program := shutil.which("tailscale")):
        raise RoostError("Tailscale is not installed: see tailscale.com/download, then run `sudo tailscale up`.")
    command = f"`tailscale {' '.join(arguments)}`"
    try:
        done = subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise RoostError(f"{command} did not end. Run it yourself to see what it waits for.") from None
    if done.returncode == 0:
        return done.stdout
    complaint = " ".join((done.stderr or done.stdout).split())
    if "denied" in complaint.lower():
        raise RoostError("Tailscale does not let this user serve: run `sudo tailscale set --operator=$USER`.")
    raise RoostError(f"{command} failed: {complaint}")
