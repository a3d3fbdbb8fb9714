"""The `agent` command: the user's conversations, from a terminal in the machine."""

import asyncio
import os
import secrets
import signal
import sys
import time
from collections.abc import AsyncGenerator

import click

from roost_harness.console import RECONNECT_SECONDS, Printer, read_line, watch_turn
from roost_harness.listing import find, short_id, standing
from roost_harness.text import printable
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.local import host_link
from roost_vm.link.messages import agent_chat as chat
from roost_vm.link.messages import agent_events as events

RECAP_ENTRIES = 12


class LinkChat:
    def __init__(self, host: Link, conversation_id: str | None) -> None:
        """With no id, the first message starts a conversation in this folder. No other message ever makes one."""
        self.id = conversation_id or secrets.token_hex(8)
        self._directory = None if conversation_id else os.getcwd()
        self._host = host
        self._key = secrets.token_hex(16)

    async def say(self, text: str) -> chat.Receipt:
        sender = os.environ.get("ROOST_CONVERSATION") or None
        request = chat.Say(self.id, chat.signed_id(self._key, secrets.token_hex(8)), self._directory, sender)
        while True:
            try:
                with self._host.open(request) as stream:
                    await stream.send_record(text.encode(errors="replace"))
                    if receipt := await stream.receive(chat.Receipt):
                        self._directory = None
                        return receipt
            except LinkLostError:
                if self._host.is_closed:
                    raise
            await asyncio.sleep(RECONNECT_SECONDS)

    async def follow(self, after: int) -> AsyncGenerator[chat.Update]:
        with self._host.open(chat.Follow(self.id, after)) as stream:
            while update := await stream.receive(chat.Update, 16 << 20):
                yield update

    async def approval(self, approval_id: str) -> chat.Approval:
        return await self._host.call(chat.ShowApproval(approval_id), chat.Approval)

    async def decide(self, approval_id: str, allow: bool, answer: str) -> None:
        await self._host.call(chat.Decide(approval_id, allow, answer, self._key))

    async def watch(self, after: int, message_id: str | None, printer: Printer) -> events.TurnEnded:
        """Meanwhile, Ctrl-C stops the turn."""
        loop, interrupted = asyncio.get_running_loop(), asyncio.Event()

        async def stop_when_interrupted() -> None:
            await interrupted.wait()
            loop.remove_signal_handler(signal.SIGINT)
            await self._host.call(chat.Stop(self.id))

        loop.add_signal_handler(signal.SIGINT, interrupted.set)
        stopper = asyncio.create_task(stop_when_interrupted())
        try:
            return await watch_turn(self, after, message_id, printer)
        finally:
            stopper.cancel()
            loop.remove_signal_handler(signal.SIGINT)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("text", nargs=-1)
@click.option("-c", "--continue", "latest", is_flag=True, help="Join the conversation that was last active.")
@click.option("-j", "--join", metavar="ID", help="Join this conversation. The start of its id is enough.")
@click.option("-l", "--list", "listing", is_flag=True, help="List your conversations.")
def agent(text: tuple[str, ...], latest: bool, join: str | None, listing: bool) -> None:
    """Talk to your agent. These are the conversations that the app shows.

    A new one works in the current folder. With TEXT or piped input, print the answer and exit. Ctrl-C stops the turn,
    and Ctrl-D leaves.
    """
    words = " ".join(text)
    if not (listing or sys.stdin.isatty()) and words in ("", "-"):
        words = sys.stdin.buffer.read().decode(errors="replace") or " "
    try:
        asyncio.run(_list() if listing else _converse(words, "" if latest else join))
    except RoostError as error:
        sys.exit(f"agent: {printable(str(error))}")


async def _list() -> None:
    async with host_link() as host:
        for each in await host.call(chat.ListConversations(), list[chat.Conversation]):
            when = time.strftime("%b %d %H:%M", time.localtime(each.updated_at))
            click.echo(f"{short_id(each.id):8}  {standing(each):7}  {when}  {each.title}")


async def _converse(text: str, wanted: str | None) -> None:
    printer = Printer(sys.stdout, sys.stderr)
    async with host_link() as host:
        joined = None if wanted is None else await _find(host, wanted)
        conversation = LinkChat(host, joined.id if joined else None)
        if text:
            receipt = await conversation.say(text)
            if (ended := await conversation.watch(receipt.seq, receipt.message_id, printer)).outcome != "done":
                raise RoostError(ended.detail)
            return
        if joined:
            await _recap(conversation, joined, printer)
        while (line := await read_line("> ")) is not None:
            if line.strip():
                receipt = await conversation.say(line.strip())
                if detail := (await conversation.watch(receipt.seq, receipt.message_id, printer)).detail:
                    printer.note(detail)


async def _find(host: Link, prefix: str) -> chat.Conversation:
    conversations = await host.call(chat.ListConversations(), list[chat.Conversation])
    if not conversations:
        raise NotFoundError("You have no conversation to join yet.")
    return find(prefix, conversations) if prefix else conversations[0]


async def _recap(conversation: LinkChat, joined: chat.Conversation, printer: Printer) -> None:
    """Show how the conversation ends, and the rest of its turn if one is open."""
    printer.note(joined.title)
    if not joined.last_seq:
        return
    waiting_from, at_work = joined.last_seq, joined.state != "idle"
    updates = conversation.follow(max(0, joined.last_seq - RECAP_ENTRIES))
    async for update in updates:
        if not isinstance(update, chat.NewEntry):
            continue
        if isinstance(event := update.entry.event, events.Message):
            printer.note(f"> {event.text}")
        elif isinstance(event, events.Asked | events.Answered):
            waiting_from = update.entry.seq - 1 if isinstance(event, events.Asked) else joined.last_seq
        # A conversation whose turn has ended may still wait, for its task agent.
        at_work = joined.state != "idle" and not isinstance(event, events.TurnEnded)
        printer.show(update)
        if update.entry.seq >= joined.last_seq:
            break
    await updates.aclose()
    if at_work:
        await conversation.watch(waiting_from, None, printer)


if __name__ == "__main__":
    agent(prog_name="agent")
