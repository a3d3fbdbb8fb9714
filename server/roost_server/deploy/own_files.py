"""HTTPS with the operator's own certificate files, read again whenever they change."""

import asyncio
import contextlib
import logging
from pathlib import Path

from yarl import URL

from roost_server.deploy.certificates import Certificate, Keyring, read_certificate
from roost_server.deploy.https import Https
from roost_server.http.settings import GatewaySettings
from roost_server.http.site import Site
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

CHECK_SECONDS = 10


def read_own_certificate(settings: GatewaySettings, url: str) -> Certificate:
    """The configured certificate, which must be good for `url`."""
    assert settings.tls_cert
    certificate, host = read_certificate(settings.tls_cert, settings.tls_key), URL(url).raw_host or ""
    if not certificate.covers(host):
        raise RoostError(
            f"The certificate in {settings.tls_cert} is for {', '.join(certificate.names) or 'no host name'}, not for "
            f"{host}. Give its name with --domain, or use another certificate."
        )
    return certificate


class HttpsFromFiles(Https):
    carries_ports = True

    def __init__(self, settings: GatewaySettings, site: Site, tasks: Tasks) -> None:
        self._settings = settings
        self._site = site
        self._tasks = tasks
        self._keyring = Keyring()
        site.tls = self._keyring.context

    async def start(self) -> None:
        seen = self._versions()
        self._keyring.main = read_own_certificate(self._settings, self._site.url)
        self._tasks.spawn(self._follow(seen))

    async def open_name(self, user_id: str, name: str) -> None:
        if not (self._keyring.main and self._keyring.main.covers(name)):
            raise RoostError(
                f"The server's certificate does not cover previews. Ask the admin to add *.{name.partition('.')[2]} "
                "to it, or to unset preview_domain."
            )

    async def _follow(self, seen: object) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if (versions := self._versions()) == seen:
                continue
            seen = versions
            try:
                self._keyring.main = await asyncio.to_thread(read_own_certificate, self._settings, self._site.url)
            except RoostError as error:
                log.warning("The certificate files changed, and the earlier certificate stays in use. %s", error)
            else:
                log.info("Now using the new certificate, which is good until %s.", self._keyring.main.last_day)

    def _versions(self) -> object:
        return [_version(path) for path in (self._settings.tls_cert, self._settings.tls_key) if path]


def _version(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_ctime_ns
    return None
