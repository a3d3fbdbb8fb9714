"""What is stored about one machine, and what follows from it."""

from pathlib import Path

import msgspec
from sqlalchemy import select, update

from roost_server.accounts.tables import User
from roost_server.machines.settings import MachineSettings
from roost_server.machines.shapes import Resources
from roost_server.machines.tables import MachineRow
from roost_server.store.database import Database
from roost_vm.drivers.contract import MachineSpec


class MachineRecord:
    """The only writer of its row, so `row` is always current."""

    def __init__(self, row: MachineRow, db: Database, settings: MachineSettings, folder: Path) -> None:
        self.row = row
        self.folder = folder
        self._db = db
        self._settings = settings

    async def save(self, **fields: object) -> None:
        changed = {name: value for name, value in fields.items() if getattr(self.row, name) != value}
        if changed:
            statement = update(MachineRow).where(MachineRow.id == self.row.id).values(changed)
            await self._db.run(lambda session: session.execute(statement))
            for name, value in changed.items():
                setattr(self.row, name, value)

    async def is_locked_out(self) -> bool:
        """Whether the machine's user is suspended or gone."""
        query = select(User.id).where(User.id == self.row.user_id, ~User.suspended)
        return await self._db.run(lambda session: session.scalar(query)) is None

    @property
    def idle_seconds(self) -> float:
        return self.row.idle_seconds or self._settings.idle_seconds

    @property
    def max_machines(self) -> int:
        return self.row.max_machines or self._settings.max_machines

    @property
    def wanted(self) -> Resources:
        """What a cold boot would give the machine."""
        row, settings = self.row, self._settings
        return Resources(
            row.vcpus or settings.vcpus,
            row.memory_mib or settings.memory_mib,
            row.disk_gib or settings.disk_gib,
            row.profile or "default",
        )

    @property
    def booted(self) -> Resources:
        return msgspec.json.decode(self.row.booted_with, type=Resources) if self.row.booted_with else self.wanted

    def spec(self, resources: Resources | None = None) -> MachineSpec:
        given = resources or self.booted
        return MachineSpec(self.row.id, self.folder, given.vcpus, given.memory_mib, given.disk_gib, given.profile)
