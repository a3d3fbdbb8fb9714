"""Has each VM driver keep a template, in the background, for every profile and size that its machines have."""

import asyncio
import logging

from sqlalchemy import select

from roost_server.machines.drivers.offered import Drivers
from roost_server.machines.settings import MachineSettings
from roost_server.machines.tables import MachineRow
from roost_server.store.database import Database
from roost_vm.drivers.microvm.driver import VmDriver
from roost_vm.drivers.microvm.templates import Need
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.image.profile import DEFAULT
from roost_vm.tasks import first_of

log = logging.getLogger(__name__)

LOOK_SECONDS = 1800


class TemplateKeeper:
    def __init__(self, db: Database, drivers: Drivers, settings: MachineSettings) -> None:
        self._db = db
        self._drivers = drivers
        self._settings = settings
        self._asked = asyncio.Event()

    def look_again(self) -> None:
        """After a boot, which may have been of a new size, or have found its template damaged."""
        self._asked.set()

    async def run(self) -> None:
        while True:
            self._asked.clear()
            try:
                await self.look()
            except Exception:  # The database may be away for a while.
                log.exception("The templates could not be looked after")
            await first_of(self._asked.wait(), asyncio.sleep(LOOK_SECONDS))

    async def look(self) -> None:
        for driver in self._drivers.prepared():
            if isinstance(driver, VmDriver) and driver.templates:
                await driver.templates.keep(await self._needs(driver.name))

    async def _needs(self, driver: str) -> list[Need]:
        """What a new user gets comes first."""
        query = select(MachineRow.profile, MachineRow.vcpus, MachineRow.memory_mib).filter_by(driver=driver).distinct()
        rows = await self._db.run(lambda session: session.execute(query).all())
        usual = self._settings
        needs = (
            Need(profile or DEFAULT, Shape(vcpus or usual.vcpus, memory_mib or usual.memory_mib))
            for profile, vcpus, memory_mib in [
                *([(None, None, None)] if driver == self._drivers.default else []),
                *rows,
            ]
        )
        return list(dict.fromkeys(needs))
