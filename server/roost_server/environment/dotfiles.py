"""Stores a user's dotfiles repository, and applies it to each hosted machine whose disk has not had it."""

import asyncio
import contextlib
import re
import time

from sqlalchemy import delete
from sqlalchemy.orm import Session

from roost_server.environment.dotfiles_script import ASK_APPLIED, applying
from roost_server.environment.shapes import DOTFILES_PATH, DotfilesChoice, DotfilesView
from roost_server.environment.tables import DotfilesAttemptRow, DotfilesRow
from roost_server.http.feed import Feed
from roost_server.http.versions import require_version, version_of
from roost_server.machines.commands.plain_text import plain
from roost_server.machines.commands.running import Command, run
from roost_server.machines.machine import Machine
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link import Link
from roost_vm.tasks import within

APPLY_SECONDS = 15 * 60
FIRST_TERMINAL_SECONDS = 10
"""A wake waits this long for them, so that the first terminal and the services usually find them there."""
KEPT_LOG_BYTES = 16 * 1024
MAX_ADDRESS_CHARACTERS = 500
FAILED = "Your dotfiles were not applied. `roost dotfiles show` and Settings say why."

_HOST = r"\w[\w.-]*"
_ADDRESS = re.compile(rf"(https?://{_HOST}(:\d+)?/|ssh://({_HOST}@)?{_HOST}(:\d+)?/|{_HOST}@{_HOST}:)\S+")


def parse_repository(text: str) -> str:
    text = text.strip()
    if re.match(r"https?://[^/]*@", text):
        raise RoostError("Leave the login out of the address, which the machine can read. Add the token as a secret.")
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", text):
        text = f"https://github.com/{text}"
    elif re.fullmatch(r"\w[\w-]*(\.[\w-]+)+/\S+", text):
        text = f"https://{text}"
    if text and not (len(text) <= MAX_ADDRESS_CHARACTERS and text.isprintable() and _ADDRESS.fullmatch(text)):
        raise RoostError("That is not a repository's address. Give one like https://github.com/ada/dotfiles.")
    return text


class Dotfiles:
    def __init__(self, db: Database, feed: Feed) -> None:
        self._db = db
        self._feed = feed
        self._running: dict[str, tuple[Link, asyncio.Event]] = {}  # By machine. The event is set at the end.

    async def view(self, machine: Machine) -> DotfilesView:
        running = machine.id in self._running  # Asked first: an attempt is stored before it stops running.
        repository, last = await self._stored(machine)
        chosen = repository, version_of(repository)
        if not (repository and machine.abilities.sleeps):
            return DotfilesView(*chosen, "none")
        if running or not last:
            return DotfilesView(*chosen, "applying" if running else "waiting")
        return DotfilesView(*chosen, "applied" if last.succeeded else "failed", last.at, last.log)

    async def choose(self, user_id: str, choice: DotfilesChoice) -> None:
        """What an earlier one put in a machine stays there."""
        repository = parse_repository(choice.repository)

        def write(session: Session) -> None:
            require_version(choice.version, version_of(_repository(session, user_id)), "The dotfiles repository")
            session.merge(DotfilesRow(user_id=user_id, repository=repository))

        await self._db.run(write)
        self._feed.changed(user_id, DOTFILES_PATH)

    async def apply(self, machine: Machine) -> None:
        """Begin to fetch the repository and apply it, unless that is under way or the wake has just done it."""
        if not machine.abilities.sleeps:
            raise ConflictError("This machine dials in, and roost leaves its home folder alone.")
        if not (await self._stored(machine))[0]:
            raise ConflictError("You have no dotfiles repository. Name one with `roost dotfiles set`.")
        asked_at = time.time()
        link = await machine.wake("dotfiles")
        _, last = await self._stored(machine)
        if not last or last.at < asked_at:
            self._begin(machine, link)

    async def prepare(self, machine: Machine, link: Link, cold: bool) -> None:
        """A boot may be on another disk, and is also when an attempt that failed is made again."""
        repository, last = await self._stored(machine)
        if not (repository and machine.abilities.sleeps) or (last and not cold):
            return
        if last and last.succeeded and (await run(link, ASK_APPLIED)).stdout == f"{repository}\n".encode():
            return
        with contextlib.suppress(TimeoutError):
            await within(self._begin(machine, link).wait(), FIRST_TERMINAL_SECONDS)

    async def copy(self, source: Machine, fork_id: str) -> None:
        """A fork's disk has had them if its source's has. Its first boot checks that."""
        if last := (await self._stored(source))[1]:
            same = {name: getattr(last, name) for name in ("repository", "succeeded", "at", "log")}
            await self._store(DotfilesAttemptRow(machine_id=fork_id, **same))

    def _begin(self, machine: Machine, link: Link) -> asyncio.Event:
        async def work() -> None:
            try:
                with machine.hold("dotfiles"):
                    await self._catch_up(machine, link)
            finally:
                if self._running.get(machine.id) == (link, ended):
                    del self._running[machine.id]
                ended.set()
                self._feed.changed(machine.user_id, DOTFILES_PATH)

        running = self._running.get(machine.id)
        if running and running[0] is link:
            return running[1]
        ended = asyncio.Event()
        self._running[machine.id] = link, ended
        machine.run_beside(link, work())
        self._feed.changed(machine.user_id, DOTFILES_PATH)
        return ended

    async def _catch_up(self, machine: Machine, link: Link) -> None:
        """An attempt that the link's end cuts leaves no row, so the next wake makes another."""
        await self._db.run(lambda session: session.execute(delete(DotfilesAttemptRow).filter_by(machine_id=machine.id)))
        while True:  # The user may choose another meanwhile.
            repository, last = await self._stored(machine)
            if last or not repository:
                break
            await self._store(await _attempt(machine, link, repository))
        if last and not last.succeeded:
            machine.tell(FAILED)
        elif machine.notice == FAILED:
            machine.tell(None)

    async def _store(self, attempt: DotfilesAttemptRow) -> None:
        await self._db.run(lambda session: session.merge(attempt))

    async def _stored(self, machine: Machine) -> tuple[str, DotfilesAttemptRow | None]:
        """The user's repository, and the machine's last attempt if that was at this one."""

        def read(session: Session) -> tuple[str, DotfilesAttemptRow | None]:
            repository, last = _repository(session, machine.user_id), session.get(DotfilesAttemptRow, machine.id)
            return repository, last if last and last.repository == repository else None

        return await self._db.run(read)


def _repository(session: Session, user_id: str) -> str:
    row = session.get(DotfilesRow, user_id)
    return row.repository if row else ""


async def _attempt(machine: Machine, link: Link, repository: str) -> DotfilesAttemptRow:
    printed = b""
    with Command(link, applying(repository)) as command:
        try:
            async with asyncio.timeout(APPLY_SECONDS):
                await command.end_input()
                async for _, data in command.output():
                    printed = (printed + data)[-KEPT_LOG_BYTES:]
        except TimeoutError:
            printed += f"\nroost: It was ended at the limit of {APPLY_SECONDS // 60} minutes.\n".encode()
        except RoostError as error:
            if link.is_closed:
                raise
            printed += f"\nroost: {error}\n".encode()
    log = plain(printed.decode(errors="replace"))
    return DotfilesAttemptRow(
        machine_id=machine.id, repository=repository, succeeded=command.status == 0, at=time.time(), log=log
    )
