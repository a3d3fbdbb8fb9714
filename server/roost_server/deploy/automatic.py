"""HTTPS with certificates that roost gets and renews itself, for its domain and for each preview's name."""

import asyncio
import contextlib
import hashlib
import logging
import math
import time
from pathlib import Path

from aiohttp import web

from roost_server.deploy.authority import AcmeAuthority, RefusedError
from roost_server.deploy.certificates import Certificate, Keyring, read_certificate
from roost_server.deploy.https import Https
from roost_server.deploy.orders import Orders
from roost_server.deploy.settings import AcmeSettings
from roost_server.http.listener import HANDLER_OPTIONS, SHUTDOWN_SECONDS, BoundedSite, bind
from roost_server.http.site import Site
from roost_server.store.disk import write_private
from roost_vm.errors import LimitError, RoostError, UnavailableError
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

LOOK_SECONDS = 3600  # A long sleep would miss the time that a suspended host spends.
FIRST_RETRY_SECONDS = 120
LAST_RETRY_SECONDS = 6 * 3600
MAX_ORDERS = 30  # of new names in a week. Let's Encrypt allows 50 for all that is hosted under a registered domain.
MAX_ORDERS_PER_USER = 10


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
        self._orders = Orders(self._folder / "orders.json")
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
            certificate = await asyncio.to_thread(self._order, name, user_id)
        log.info("Got a certificate for %s, good until %s.", name, certificate.last_day)
        return certificate

    def _order(self, name: str, user_id: str | None) -> Certificate:
        who, path = user_id or name, self._folder / f"{name}.pem"
        new_name = name not in self._keyring.by_name  # A renewal does not count against the allowance.
        if user_id and new_name:
            self._require_allowance(user_id)
        if failure := self._orders.holding_back(who, now := time.time()):
            minutes = math.ceil((failure.retry_at - now) / 60)
            raise UnavailableError(
                f"{failure.message} The authority limits failures, so roost orders again in {minutes} "
                f"minute{'s' * (minutes > 1)} at the earliest."
                + ("" if user_id else f" To try sooner, delete {self._orders.file} and restart.")
            )
        try:
            write_private(path, self._authority.order(name))
        except RefusedError as error:
            self._orders.failed(who, str(error), time.time(), error.not_before)
            raise
        except OSError as error:
            raise RoostError(f"Cannot save a certificate in {self._folder}: {error.strerror}.") from None
        certificate = self._keyring.by_name[name] = read_certificate(path)
        self._orders.succeeded(who, time.time(), new_name)
        return certificate

    def _require_allowance(self, user_id: str) -> None:
        recent = [who for who in self._orders.this_week(time.time()) if who != self._domain]
        for used, most, whose in (
            (recent.count(user_id), MAX_ORDERS_PER_USER, ""),
            (len(recent), MAX_ORDERS, " for all users"),
        ):
            if used >= most:
                raise LimitError(
                    f"The limit of {most} new preview certificates a week{whose} is reached. "
                    "Run the server on a port that you have previewed before."
                )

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
