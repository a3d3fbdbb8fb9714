"""The drivers that this server has, and which one new machines get."""

import asyncio
import difflib
from collections import defaultdict
from collections.abc import Callable, Sequence

from roost_vm.drivers.contract import Driver
from roost_vm.errors import RoostError


class Drivers:
    """Each is made when first needed, so a host pays nothing for those that it does not use."""

    def __init__(
        self, default: str, profiles: Callable[[], Sequence[str]] = lambda: ["default"], *, standby: bool = False
    ) -> None:
        self.default = default
        self.profiles = profiles
        """Lists the images that a machine can be given."""
        self._standby = standby
        self._makers: dict[str, Callable[[], Driver]] = {}
        self.hosting: list[str] = []
        self._made: dict[str, Driver] = {}
        self._prepared: set[str] = set()
        self._preparing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def add(self, name: str, make: Callable[[], Driver], hosting: bool = True) -> None:
        """`hosting` drivers run hosted machines. The rest serve computers that dial in."""
        self._makers[name] = make
        if hosting:
            self.hosting.append(name)

    def get(self, name: str) -> Driver:
        if name not in self._made:
            if name not in self._makers:
                raise RoostError(f"This machine is on the {name} driver, which this server does not have.")
            self._made[name] = self._makers[name]()
        return self._made[name]

    def prepared(self) -> list[Driver]:
        return [self._made[name] for name in self._prepared]

    async def ready(self, name: str) -> Driver:
        """The driver, prepared. If it cannot run here, this raises the fix, and tries again the next time."""
        driver = self.get(name)
        if self._standby and driver.abilities.local:
            raise RoostError(
                f"The {name} driver keeps disks on one gateway's host, and this gateway runs with --standby. "
                "Use the nomad driver, or start the gateway that has the disk without --standby."
            )
        async with self._preparing[name]:
            if name not in self._prepared:
                await driver.prepare()
                self._prepared.add(name)
        return driver

    async def ready_to_host(self, name: str) -> Driver:
        if name not in self.hosting:
            nearest = difflib.get_close_matches(name, self.hosting, n=1, cutoff=0)[0]
            choices = ", ".join(self.hosting)
            raise RoostError(f"There is no driver {name!r}. The nearest one is {nearest}; choose from {choices}.")
        return await self.ready(name)
