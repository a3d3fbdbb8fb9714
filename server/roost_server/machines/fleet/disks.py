"""The database's word on each fleet disk: who may write it, where it is, and which copy is current."""

import time

import msgspec
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from roost_server.machines.fleet.tables import FleetDiskRow
from roost_server.store.database import Database
from roost_vm.errors import ConflictError
from roost_vm.link.messages.fleet import Identity, Manifest


class FencedError(ConflictError):
    """The run was given up, and its disk is no longer the machine's."""


class FleetDisks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._asleep: set[str] = set()

    async def load(self) -> None:
        query = select(FleetDiskRow.machine_id).where(FleetDiskRow.asleep.is_(True))
        self._asleep = await self._db.run(lambda session: set(session.scalars(query)))

    def is_asleep(self, machine_id: str) -> bool:
        return machine_id in self._asleep

    async def read(self, machine_id: str) -> FleetDiskRow | None:
        return await self._db.run(lambda session: session.get(FleetDiskRow, machine_id))

    async def raise_fence(self, machine_id: str) -> FleetDiskRow:
        """Begin a run, and shut out every earlier one."""

        def begin(session: Session) -> FleetDiskRow:
            row = session.get(FleetDiskRow, machine_id, with_for_update=True) or FleetDiskRow(machine_id=machine_id)
            row.fence, row.has_job = row.fence + 1, True
            session.add(row)
            return row

        return await self._db.run(begin)

    async def claim(self, machine_id: str, runner: Identity, run: str) -> None:
        """Before a guest starts: the disk on this runner's node is the newest from now on."""
        place = {"last_run": run, "node_id": runner.node_id, "node_name": runner.node_name}
        await self._change(machine_id, runner.fence, unsaved=True, asleep=False, **place)
        self._asleep.discard(machine_id)

    async def commit(self, machine_id: str, fence: int, manifest: Manifest) -> None:
        """Make a copy current, once all of its chunks are stored."""
        text = msgspec.json.encode(manifest).decode()
        await self._change(machine_id, fence, manifest=text, saved_at=time.time(), unsaved=False)

    async def retire(self, machine_id: str, fence: int, chunks: dict[str, float]) -> None:
        await self._change(machine_id, fence, retired=msgspec.json.encode(chunks).decode())

    async def release(self, machine_id: str, fence: int) -> None:
        """End a run. Nothing more is taken from it."""
        await self._change(machine_id, fence, has_job=False)

    async def set_asleep(self, machine_id: str, asleep: bool) -> None:
        if asleep != self.is_asleep(machine_id):
            await self._set(machine_id, asleep=asleep)
            (self._asleep.add if asleep else self._asleep.discard)(machine_id)

    async def forget_disk(self, machine_id: str) -> None:
        """The next run starts from a new disk, on whichever node. The fence goes on rising."""
        await self.set_asleep(machine_id, False)
        nothing = dict.fromkeys(("last_run", "node_id", "node_name", "manifest", "saved_at"))
        await self._set(machine_id, has_job=False, unsaved=False, retired="{}", **nothing)

    async def _set(self, machine_id: str, **values: object) -> None:
        statement = update(FleetDiskRow).filter_by(machine_id=machine_id).values(values)
        await self._db.run(lambda session: session.execute(statement))

    async def _change(self, machine_id: str, fence: int, **values: object) -> None:
        statement = update(FleetDiskRow).filter_by(machine_id=machine_id, fence=fence, has_job=True).values(values)
        if await self._db.run(lambda session: session.scalar(statement.returning(FleetDiskRow.fence))) is None:
            raise FencedError("This run of the machine was given up, so it can no longer change the disk.")


def manifest_of(row: FleetDiskRow) -> Manifest | None:
    return msgspec.json.decode(row.manifest, type=Manifest) if row.manifest else None
