"""The routes that search, fork and export conversations. None needs a machine."""

from aiohttp import web

from roost_server.accounts.tables import User
from roost_server.conversations import exports, forking
from roost_server.conversations.archive_shapes import NewFork, SearchResults
from roost_server.conversations.log import PAGE_ENTRIES, Change, ConversationLog
from roost_server.conversations.search import search
from roost_server.conversations.updates import view
from roost_server.http.routing import Call, route
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_chat import Conversation
from roost_vm.link.messages.agent_events import Entry

ONE = "/api/v1/conversations/{id}"
_SUFFIXES = {"markdown": "md", "json": "json"}


class ArchiveRoutes:
    def __init__(self, log: ConversationLog, db: Database) -> None:
        self._log = log
        self._db = db

    @route("GET", "/api/v1/conversation-search")
    async def search(self, call: Call) -> SearchResults:
        """Your titles and messages that have every word of `q`, latest first: `limit` of them, `before` a place."""
        return await search(self._db, call.user.id, call.query("q") or "", call.number("limit"), call.number("before"))

    @route("GET", f"{ONE}/messages")
    async def messages(self, call: Call, id: str) -> list[Entry]:
        """A page of the messages and rewinds that can be gone back to, `after` an entry."""
        after = call.number("after") or 0

        def read(change: Change) -> list[Entry]:
            row = change.conversation(call.user.id, id)
            return change.read(row, after, PAGE_ENTRIES, ("message", "rewound"), current=True)

        return await self._log.run(read)

    @route("POST", f"{ONE}/fork")
    async def fork(self, call: Call, id: str, body: NewFork) -> Conversation:
        """Start a conversation with this one's history, whole or `before` a message. It works in the same folder."""
        return view(await forking.fork(self._log, call.user.id, id, body))

    @route("GET", f"{ONE}/export")
    async def export(self, call: Call, id: str) -> web.StreamResponse:
        """The conversation as a file, in the `format` `markdown` or `json`."""
        row, user = await self._log.run(
            lambda change: (change.conversation(call.user.id, id), change.session.get_one(User, call.user.id))
        )
        if (kind := call.query("format") or "markdown") not in _SUFFIXES:
            raise RoostError("The parameter format must be markdown or json.")
        disposition = f'attachment; filename="conversation-{row.id}.{_SUFFIXES[kind]}"'
        response = web.StreamResponse(
            headers={"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
        )
        await response.prepare(call.request)
        parts = exports.as_json(self._log, row) if kind == "json" else exports.as_markdown(self._log, row, user.zone)
        async for part in parts:
            await response.write(part)
        return response
