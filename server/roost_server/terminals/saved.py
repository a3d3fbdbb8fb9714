"""How each terminal looked when its machine went to sleep, so that a viewer need not wait for the wake."""

import msgspec
from sqlalchemy import delete

from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.terminals.tables import LastScreens
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.link.messages.terminals import DrawScreen, ListTerminals, TerminalInfo, TerminalList

MAX_SCREEN_BYTES = 128 * 1024
"""A larger screen is not kept: its viewers wait for the live one."""
MAX_LIST_BYTES = 64 * 1024
FORMAT = 1


class SavedScreen(msgspec.Struct, frozen=True):
    info: TerminalInfo
    drawing: bytes


class _Stored(msgspec.Struct):
    format: int
    screens: list[SavedScreen]


class SavedScreens:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._cipher = cipher

    async def save(self, machine: Machine, link: Link) -> None:
        listed = await link.call(ListTerminals(), TerminalList, MAX_LIST_BYTES)
        screens = [
            SavedScreen(msgspec.structs.replace(info, viewers=0), await _draw(link, info.incarnation))
            for info in listed.terminals
        ]
        if screens:
            sealed = self._cipher.encrypt(msgspec.msgpack.encode(_Stored(FORMAT, screens)), _context(machine))
            await self._db.run(lambda session: session.merge(LastScreens(machine_id=machine.id, sealed=sealed)))

    async def load(self, machine: Machine) -> list[SavedScreen]:
        """Nothing for a machine that is off, whose terminals are gone."""
        if machine.state in (State.OFF, State.FAILED):
            return []
        row = await self._db.run(lambda session: session.get(LastScreens, machine.id))
        if row is None:
            return []
        try:
            stored = msgspec.msgpack.decode(self._cipher.decrypt(row.sealed, _context(machine)), type=_Stored)
        except (RoostError, msgspec.DecodeError):
            return []  # It only saves a wait, and the next sleep writes it anew.
        return stored.screens if stored.format == FORMAT else []

    async def forget(self, machine: Machine) -> None:
        await self._db.run(lambda session: session.execute(delete(LastScreens).filter_by(machine_id=machine.id)))


def _context(machine: Machine) -> str:
    return f"last screens of {machine.id}"


async def _draw(link: Link, incarnation: int) -> bytes:
    drawing = bytearray()
    with link.open(DrawScreen(incarnation)) as stream:
        while len(drawing) <= MAX_SCREEN_BYTES and (data := await stream.read()):
            drawing += data
    return bytes(drawing) if len(drawing) <= MAX_SCREEN_BYTES else b""
