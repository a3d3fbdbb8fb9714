"""The app's view of memory. All but the status and the bundle wake the machine, which holds the notes."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web

from roost_server.accounts.accounts import Accounts
from roost_server.allowance import Allowance
from roost_server.files.transfers import STALL_SECONDS, announcing_failure, progress_within
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.http.tickets import Tickets
from roost_server.machines.commands.running import Command
from roost_server.machines.machines import Machines
from roost_server.memory.bundles import Bundles
from roost_server.memory.commands import ask, nearest
from roost_server.memory.saving import CHUNK_BYTES, Saving
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.messages import memory as messages
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.link.messages.memory import MAX_NOTE_BYTES, CommitId, Hit, MemoryCommit, NoteListing, NoteView

REASON = "memory was opened"
MAX_DOWNLOADS_PER_USER = 4
"""Each may hold a copy of the whole bundle on the host's disk."""


class MemoryStatus(msgspec.Struct):
    head: str | None
    saved_at: float | None
    size_bytes: int
    error: str | None


class NoteEdit(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    text: Annotated[str, msgspec.Meta(max_length=MAX_NOTE_BYTES)] | None
    """Null deletes the note."""
    version: str | None = None


class Reversal(msgspec.Struct, forbid_unknown_fields=True):
    commit: CommitId
    path: str | None = None


class Patch(msgspec.Struct):
    text: str


class DownloadWish(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["zip", "bundle"] = "zip"


class DownloadLink(msgspec.Struct):
    url: str


@dataclass(frozen=True)
class _Download:
    user_id: str
    device_id: str
    format: str


class MemoryRoutes:
    def __init__(
        self, accounts: Accounts, tickets: Tickets, feed: Feed, machines: Machines, saving: Saving, bundles: Bundles
    ) -> None:
        self._accounts = accounts
        self._tickets = tickets
        self._feed = feed
        self._downloads = Allowance(MAX_DOWNLOADS_PER_USER, "memory downloads at once")
        self._machines = machines
        self._saving = saving
        self._bundles = bundles

    async def _ask(self, call: Call, query: messages.Query, reply: Any = None) -> Any:
        machine = await nearest(self._machines, call.user.id)
        with machine.hold(REASON):
            link = await machine.wake(REASON)
            await self._saving.take_in(machine, link)
            answer = await ask(link, query, reply)
            if reply is None:
                await self._saving.settle(machine, link)
        return answer

    @route("GET", "/api/v1/memory")
    async def status(self, call: Call) -> MemoryStatus:
        """When memory was last saved, and why not if saving fails."""
        return msgspec.convert(await self._saving.status(call.user.id), MemoryStatus, from_attributes=True)

    @route("GET", "/api/v1/memory/folder")
    async def folder(self, call: Call) -> NoteListing:
        """The folders and notes in `?path=`."""
        listing: NoteListing = await self._ask(call, messages.ListFolder(call.query("path") or ""), NoteListing)
        return listing

    @route("GET", "/api/v1/memory/note")
    async def note(self, call: Call) -> NoteView:
        """The note with the path, id or alias `?path=`, with its links and backlinks."""
        view: NoteView = await self._ask(call, messages.ReadNote(call.query("path") or ""), NoteView)
        return view

    @route("PUT", "/api/v1/memory/note")
    async def save(self, call: Call, body: NoteEdit) -> None:
        """Add, change or delete a note, unless it has changed since `version`."""
        await self._ask(call, messages.SaveNote(body.path, body.text, body.version, call.user.name))

    @route("GET", "/api/v1/memory/search")
    async def search(self, call: Call) -> list[Hit]:
        """The notes that have every word of `?q=`."""
        hits: list[Hit] = await self._ask(call, messages.Search(call.query("q") or ""), list[Hit])
        return hits

    @route("GET", "/api/v1/memory/history")
    async def history(self, call: Call) -> list[MemoryCommit]:
        """Fifty commits of memory or of `?path=`, newest first, after `?skip=` others."""
        query = messages.ListChanges(call.query("path"), call.number("skip") or 0)
        changes: list[MemoryCommit] = await self._ask(call, query, list[MemoryCommit])
        return changes

    @route("GET", "/api/v1/memory/history/{commit:[0-9a-f]{40}}")
    async def change(self, call: Call, commit: str) -> Patch:
        """What a commit changed."""
        return Patch(await self._ask(call, messages.ShowChange(commit), str))

    @route("POST", "/api/v1/memory/revert")
    async def revert(self, call: Call, body: Reversal) -> None:
        """Undo a commit or, given a path, put that note back as the commit left it. Either makes a new commit."""
        await self._ask(call, messages.Revert(body.commit, body.path, call.user.name))

    @route("POST", "/api/v1/memory/downloads")
    async def new_download(self, call: Call, body: DownloadWish) -> DownloadLink:
        """A one-time link to the notes as a zip file, or to the saved git bundle with all their history."""
        if body.format == "bundle" and not await self._bundles.head(call.user.id):
            raise RoostError("No memory is saved yet. Have a conversation first.")
        ticket = self._tickets.issue(call.user.id, _Download(call.user.id, call.device.id, body.format))
        return DownloadLink(f"/api/v1/memory/downloads/{ticket}")

    @route("GET", "/api/v1/memory/downloads/{ticket}", access=Access.PUBLIC)
    async def download(self, call: Call, ticket: str) -> web.StreamResponse:
        """The file that a ticket stands for."""
        wanted = self._tickets.redeem(ticket, _Download)
        response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="memory.{wanted.format}"'})
        send = self._send_bundle if wanted.format == "bundle" else self._send_zip
        async with self._accounts.while_allowed(wanted.user_id, wanted.device_id):
            with announcing_failure(self._feed, wanted.user_id, "the memory"), self._downloads.take(wanted.user_id):
                await send(wanted.user_id, call.request, response)
        return response

    async def _send_bundle(self, user_id: str, request: web.Request, response: web.StreamResponse) -> None:
        with self._bundles.spool() as bundle:
            await self._bundles.download(user_id, bundle)
            await response.prepare(request)
            while data := await asyncio.to_thread(bundle.read, CHUNK_BYTES):
                async with progress_within(STALL_SECONDS):
                    await response.write(data)

    async def _send_zip(self, user_id: str, request: web.Request, response: web.StreamResponse) -> None:
        machine = await nearest(self._machines, user_id)
        with machine.hold(REASON):
            link = await machine.wake(REASON)
            await self._saving.settle(machine, link)
            with Command(
                link, Exec(["git", "archive", "--format=zip", "--prefix=memory/", "HEAD"], cwd="/memory")
            ) as git:
                async for channel, data in git.output():
                    if channel is Channel.STDOUT:
                        async with progress_within(STALL_SECONDS):
                            await response.prepare(request)
                            await response.write(data)
        if git.status:
            raise UnavailableError("git could not pack the memory. Run `git -C /memory fsck` in the machine.")
