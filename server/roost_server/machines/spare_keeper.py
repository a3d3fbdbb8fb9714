"""Keeps one spare disk for the next new VM: a copy of the root that has had its first boot, with no user."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

from sqlalchemy import select

from roost_server.machines import storage
from roost_server.machines.drivers.template_keeper import TemplateKeeper
from roost_server.machines.host import Host
from roost_server.machines.lifecycle.attach import attach, shut_down
from roost_server.machines.machine import Machine
from roost_server.machines.tables import MachineRow
from roost_server.store.database import Database
from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.microvm.driver import VmDriver
from roost_vm.drivers.microvm.spare import SpareDisk
from roost_vm.drivers.process import Process
from roost_vm.errors import RoostError
from roost_vm.link import Services
from roost_vm.link.messages.core import Sync

log = logging.getLogger(__name__)

FIRST_LOOK_SECONDS = 5
"""On a server where no machine has run yet. A user who is there already goes first."""
LOOK_SECONDS = 120
MAKE_SECONDS = 900
RETRY_SECONDS = 3600


class SpareKeeper:
    def __init__(
        self, spare: SpareDisk, db: Database, host: Host[Machine], templates: TemplateKeeper, contents: str
    ) -> None:
        """`contents` is a digest of what the flow `spare_disk_boots` writes, beside what the image decides."""
        self._spare = spare
        self._db = db
        self._host = host
        self._templates = templates
        self._contents = contents
        usual = host.settings
        self._spec = MachineSpec("spare", spare.workshop.path, usual.vcpus, usual.memory_mib, usual.disk_gib)
        self._looking = asyncio.Lock()

    async def run(self) -> None:
        step = self._begin
        while True:
            try:
                await step()
            except (RoostError, OSError) as error:
                log.warning(
                    "There is no spare disk, so new machines start slowly: %s", str(error) or "it took too long"
                )
                await asyncio.sleep(RETRY_SECONDS)
            except Exception:  # The database may be away for a while.
                log.exception("The spare disk could not be looked after")
            await asyncio.sleep(LOOK_SECONDS)
            step = self.look

    async def _begin(self) -> None:
        async with self._looking:
            await self._clear_workshop()
        if self._driver():
            await self._templates.look()
            await asyncio.sleep(FIRST_LOOK_SECONDS)
            has_run = select(MachineRow.id).where(MachineRow.booted_with.is_not(None)).limit(1)
            if not await self._db.run(lambda session: session.scalar(has_run)):
                await self.look()

    async def look(self) -> None:
        """Remove a spare that is outdated or in the way, and make one if it is missing."""
        async with self._looking:
            driver, wanted = self._driver(), None
            if driver and self._spare.has_room(image := await driver.images.get()):
                wanted = self._spare.path(image, self._spec.disk_gib, self._contents)
            for other in set(self._spare.disks()) - {wanted}:
                await storage.remove(other)
            if driver and wanted and not wanted.exists():
                try:
                    async with asyncio.timeout(MAKE_SECONDS):
                        await self._make(driver, wanted)
                finally:
                    await self._clear_workshop()

    def _driver(self) -> VmDriver | None:
        driver = self._host.drivers.get(self._host.drivers.default)
        return driver if isinstance(driver, VmDriver) and driver.templates else None

    async def _make(self, driver: VmDriver, path: Path) -> None:
        started = time.monotonic()
        await self._clear_workshop()
        instance = await driver.start(self._spec)
        try:
            link, _ = await attach(instance, Services(), MAKE_SECONDS)
            with contextlib.closing(link):
                await self._host.flows().spare_disk_boots(link)
                await link.call(Sync())
                await shut_down(instance, link)
        finally:
            await instance.stop()
        await self._spare.put(path)
        log.info("Made a spare disk in %.0f s", time.monotonic() - started)

    async def _clear_workshop(self) -> None:
        """Also of a guest that a killed server left running."""
        if self._spare.workshop.path.exists():
            if process := Process.adopt(self._spare.workshop.record):
                await process.stop()
            if driver := self._driver():
                driver.vmm.clear(self._spare.workshop)
            await storage.remove(self._spare.workshop.path)
