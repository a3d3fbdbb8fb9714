"""Passes on what an awake machine says of its terminals: changes to the feed, and bells to the user's devices."""

import asyncio
import time

from roost_server.http.feed import Feed, FeedEvent
from roost_server.http.notices import Notice, Notifier
from roost_server.machines.machine import Machine
from roost_server.terminals.saved import MAX_LIST_BYTES
from roost_server.terminals.shares import Shares
from roost_vm.link import Link
from roost_vm.link.messages.terminals import Attention, ListChanged, TerminalEvent, TerminalInfo, WatchTerminals

EVENT_SECONDS = 0.02
"""The least time between two events from one machine."""
NOTICE_SECONDS = 10
"""The least time between two bells, or two notifications, from one terminal."""
MAX_RECENT_NOTICES = 4
"""From all the terminals of a machine in that time."""


class TerminalsChanged(FeedEvent, tag="terminals.changed"):
    machine: str
    terminals: list[TerminalInfo]


class TerminalNews:
    """Of one machine, for as long as one link lasts."""

    def __init__(self, machine: Machine, feed: Feed, notifier: Notifier, shares: Shares) -> None:
        self._machine = machine
        self._feed = feed
        self._notifier = notifier
        self._shares = shares
        self._lives: set[tuple[str, int, int | None]] | None = None
        self._noticed_at: dict[tuple[str, bool], float] = {}

    async def follow(self, link: Link) -> None:
        with link.open(WatchTerminals()) as stream:
            while event := await stream.receive(TerminalEvent, MAX_LIST_BYTES):
                if isinstance(event, ListChanged):
                    await self._list_changed(link, event.terminals)
                else:
                    self._attend(event)
                await asyncio.sleep(EVENT_SECONDS)

    async def _list_changed(self, link: Link, terminals: list[TerminalInfo]) -> None:
        # Any difference counts, since one event can stand for a terminal's whole life.
        before, self._lives = self._lives, {(each.name, each.incarnation, each.exit_status) for each in terminals}
        if before != self._lives:
            await self._shares.follow(self._machine, link)
        self._feed.publish(self._machine.user_id, TerminalsChanged(self._machine.id, terminals))
        self._feed.changed(self._machine.user_id, "/api/v1/terminals")

    def _attend(self, attention: Attention) -> None:
        now, name = time.monotonic(), attention.terminal
        is_bell = not (attention.title or attention.body)
        self._noticed_at = {key: at for key, at in self._noticed_at.items() if now - at < NOTICE_SECONDS}
        if (name, is_bell) in self._noticed_at or len(self._noticed_at) >= MAX_RECENT_NOTICES:
            return
        self._noticed_at[name, is_bell] = now
        # The title always names the terminal, so that a program cannot pass its words off as roost's own.
        row = self._machine.record.row
        source = f"Terminal {name}" if row.primary else f"Terminal {name} in {row.name}"
        title = f"{source}: {attention.title}" if attention.title else source
        body = "The bell rang." if is_bell else attention.body
        notice = Notice(title, body, f"/terminal/{name}?machine={row.id}", tag=f"terminal:{row.id}:{name}")
        self._notifier.notify(self._machine.user_id, notice)
