"""Telling clients what happens in conversations: on the feed, and to those who follow one."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec
from msgspec.structs import replace

from roost_server.conversations import asking
from roost_server.conversations.live import LiveText, utf16_length
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.tables import ConversationRow, ScheduleRow
from roost_server.http.feed import Feed, FeedEvent
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_chat import Approval, Conversation, NewDelta, NewEntry, Update
from roost_vm.link.messages.agent_events import COMPLETING, Delta, Entry


class ConversationChanged(FeedEvent, tag="chat.conversation"):
    conversation: Conversation


class ConversationRemoved(FeedEvent, tag="chat.removed"):
    conversation_id: str


class ApprovalChanged(FeedEvent, tag="chat.approval"):
    approval: Approval


class _Follower:
    """Holds no backlog: one that is slow reads the log and the live text as they are when it gets there."""

    def __init__(self) -> None:
        self.behind = True
        self.news = asyncio.Event()


class Updates:
    def __init__(self, log: ConversationLog, feed: Feed) -> None:
        self._log = log
        self._feed = feed
        self._live: dict[str, LiveText] = {}
        self._followers: dict[str, set[_Follower]] = {}
        log.listeners.append(self._committed)

    def live(self, key: str) -> LiveText:
        return self._live.get(key) or LiveText()

    def show(self, row: ConversationRow, delta: Delta) -> None:
        delta = self._live.setdefault(row.key, LiveText()).add(delta)
        self._feed.publish(row.user_id, NewDelta(row.id, delta))
        for follower in self._followers.get(row.key, ()):
            follower.news.set()

    def clear(self, key: str) -> None:
        self._live.pop(key, None)

    def _committed(self, change: Change) -> None:
        for row in change.conversations.values():
            self._feed.publish(row.user_id, ConversationChanged(view(row)))
        for row, entry in change.entries:
            if isinstance(entry.event, COMPLETING):
                self.clear(row.key)
            self._feed.publish(row.user_id, NewEntry(row.id, slim(entry)))
        for approval in change.approvals:
            self._feed.publish(approval.user_id, ApprovalChanged(asking.view(approval)))
        for user_id, path in change.stale:
            self._feed.changed(user_id, path)
        for row in change.removed:
            self._feed.publish(row.user_id, ConversationRemoved(row.id))
        for row in (*change.removed, *(row for row, _ in change.entries)):
            for follower in self._followers.get(row.key, ()):
                follower.behind = True
                follower.news.set()

    async def follow(self, user_id: str, conversation_id: str, after: int) -> AsyncGenerator[Update]:
        """Every entry past `after`, for ever, with the live text in between."""

        def read(change: Change) -> list[Entry]:
            return change.read(change.conversation(user_id, conversation_id), after)

        key = (await self._log.run(lambda change: change.conversation(user_id, conversation_id))).key
        follower = _Follower()
        sent: dict[str, str] = {}
        self._followers.setdefault(key, set()).add(follower)
        try:
            while True:
                follower.news.clear()
                while follower.behind:
                    follower.behind = False
                    for entry in await self._log.run(read):
                        after, follower.behind = entry.seq, True
                        if isinstance(entry.event, COMPLETING):
                            sent.clear()
                        yield NewEntry(conversation_id, slim(entry))
                for whole in self.live(key).whole():
                    had = sent.get(whole.kind, "")
                    had, sent[whole.kind] = had if whole.text.startswith(had) else "", whole.text
                    if rest := whole.text[len(had) :]:
                        yield NewDelta(conversation_id, replace(whole, text=rest, offset=utf16_length(had)))
                await follower.news.wait()
        finally:
            self._followers[key].discard(follower)
            if not self._followers[key]:
                del self._followers[key]


def slim(entry: Entry) -> Entry:
    """Without what is large and seldom looked at."""
    match event := entry.event:
        case events.Briefed():
            return replace(entry, event=events.Briefed("", []))
        case events.Offered():
            return replace(entry, event=events.Offered())
        case events.Delivered() | events.ToolFinished() | events.Pictured() if event.images:
            return replace(entry, event=replace(event, images=[replace(image, data="") for image in event.images]))
    return entry


def repository_of(row: ConversationRow | ScheduleRow) -> events.Repository | None:
    return msgspec.json.decode(row.repository, type=events.Repository) if row.repository else None


def worktree_of(row: ConversationRow) -> events.Worktree | None:
    return msgspec.json.decode(row.worktree, type=events.Worktree) if row.worktree else None


def view(row: ConversationRow) -> Conversation:
    waiting = row.pending_approvals or row.task_approvals
    return Conversation(
        id=row.id,
        title=row.title,
        state="waiting" if waiting else "idle" if row.turn_seq is None else "working",
        mode=row.mode,
        model=row.model,
        machine_id=row.machine_id,
        parent_id=row.parent_id,
        directory=row.directory,
        repository=repository_of(row),
        outcome=row.outcome,
        last_seq=row.last_seq,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cache_read_tokens=row.cache_read_tokens,
        cache_write_tokens=row.cache_write_tokens,
        created_at=row.created_at,
        updated_at=row.updated_at,
        agent=row.agent,
        context_tokens=row.context_tokens,
        context_limit=row.context_limit,
    )
