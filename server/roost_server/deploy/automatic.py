"""HTTPS with certificates that roost gets and renews itself, for its domain and for each preview's name."""

import asyncio
import contextlib
import hashlib
import logging
import time
from pathlib import Path

from aiohttp import web

from roost_server.deploy.authority import AcmeAuthority
from roost_server.deploy.certificates import Certificate, Keyring, read_certificate
from roost_server.deploy.https import Https
from roost_server.deploy.settings import AcmeSettings
from roost_server.http.listener import HANDLER_OPTIONS, SHUTDOWN_SECONDS, BoundedSite, bind
from roost_server.http.site import Site
from roost_server.store.disk import write_private
from roost_vm.errors import LimitError, RoostError
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

LOOK_SECONDS = 3600  # A long sleep would miss the time that a suspended host spends.
FIRST_RETRY_SECONDS = 120
LAST_RETRY_SECONDS = 6 * 3600
MAX_ORDERS_PER_USER = 10  # in a week. Authorities ration certificates by domain, so all users draw on one allowance.
WEEK_SECONDS = 7 * 24 * 3600


class Automatic(Https):
    carries_ports = True

    def __init__(self, domain: str, settings: AcmeSettings, state_dir: Path, site: Site, tasks: Tasks) -> None:
        self._domain = domain
        self._settings = settings
        self._site = site
        self._tasks = tasks
        # A folder for each authority, so that a trial with a staging one leaves nothing to be served later.
        self._folder = state_dir / "certificates" / hashlib.sha256(settings.acme_directory.encode()).hexdigest()[:12]
        self._authority = AcmeAuthority(settings, self._folder / "account.key")
        self._keyring = Keyring()
        self._ordering = asyncio.Lock()
        self._orders: dict[str, list[float]] = {}
        self._plain: web.ServerRunner | None = None
        site.tls = self._keyring.context

    async def start(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        listener = bind(*self._settings.address(self._site.host), "ROOST_ACME_LISTEN")
        self._plain = web.ServerRunner(web.Server(self._answer, **HANDLER_OPTIONS), shutdown_timeout=SHUTDOWN_SECONDS)
        await self._plain.setup()
        await BoundedSite(self._plain, listener).start()
        await asyncio.to_thread(self._load)
        if self._domain not in self._keyring.by_name:
            log.info("Asking %s for a certificate, which accepts its terms.", self._settings.acme_directory)
            await self._renewed(self._domain)
        self._keyring.main = self._keyring.by_name[self._domain]
        self._tasks.spawn(self._keep_renewing())

    async def stop(self) -> None:
        if self._plain:
            await self._plain.cleanup()

    async def open_name(self, user_id: str, name: str) -> None:
        """A preview's certificate is renewed only here, so one that nobody opens lapses."""
        try:
            await self._renewed(name, user_id)
        except RoostError:
            if name not in self._keyring.by_name or self._keyring.by_name[name].expired:
                raise

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if proof := self._authority.proofs.get(request.path):
            return web.Response(text=proof)
        return web.Response(status=308, headers={"Location": f"{self._site.url}/"})

    def _load(self) -> None:
        for path in self._folder.glob("*.pem"):
            with contextlib.suppress(RoostError):  # A damaged one is ordered again.
                certificate = read_certificate(path)
                if certificate.expired and path.stem != self._domain:
                    path.unlink()
                else:
                    self._keyring.by_name[path.stem] = certificate

    def _fresh(self, name: str) -> Certificate | None:
        held = self._keyring.by_name.get(name)
        return held if held and time.time() < held.renew_at else None

    async def _renewed(self, name: str, user_id: str | None = None) -> Certificate:
        """The certificate for `name`, after ordering one if it is missing or due."""
        if held := self._fresh(name):
            return held
        async with self._ordering:
            if held := self._fresh(name):
                return held
            if user_id:
                self._count_order(user_id)
            certificate = self._keyring.by_name[name] = await asyncio.to_thread(self._order, name)
        log.info("Got a certificate for %s, good until %s.", name, certificate.last_day)
        return certificate

    def _order(self, name: str) -> Certificate:
        path = self._folder / f"{name}.pem"
        try:
            write_private(path, self._authority.order(name))
        except OSError as error:
            raise RoostError(f"Cannot save a certificate in {self._folder}: {error.strerror}.") from None
        return read_certificate(path)

    def _count_order(self, user_id: str) -> None:
        now = time.time()
        recent = [at for at in self._orders.get(user_id, ()) if now - at < WEEK_SECONDS]
        if len(recent) >= MAX_ORDERS_PER_USER:
            raise LimitError(
                f"The limit of {MAX_ORDERS_PER_USER} new preview certificates a week is reached. "
                "Run the server on a port that you have previewed before."
            )
        self._orders[user_id] = [*recent, now]

    async def _keep_renewing(self) -> None:
        retry_seconds = FIRST_RETRY_SECONDS
        while True:
            try:
                self._keyring.main = await self._renewed(self._domain)
            except RoostError as error:
                last_day = self._keyring.by_name[self._domain].last_day
                log.error("%s The one in use lasts until %s. Trying again in %d s.", error, last_day, retry_seconds)
                await asyncio.sleep(retry_seconds)
                retry_seconds = min(retry_seconds * 2, LAST_RETRY_SECONDS)
            else:
                due_in = self._keyring.main.renew_at - time.time()
                retry_seconds = FIRST_RETRY_SECONDS
                # One that is due as it arrives means a wrong clock, which must not become a flood of orders.
                await asyncio.sleep(min(due_in, LOOK_SECONDS) if due_in > 0 else FIRST_RETRY_SECONDS)
