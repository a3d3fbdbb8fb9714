"""Showing a conversation in a terminal and answering its questions there, for `roost send` and `agent`."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncGenerator
from typing import Protocol, TextIO

from roost_harness.text import headline, printable, subject_of, text_of
from roost_vm.errors import ConflictError, ForbiddenError, UnavailableError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_chat import Approval, NewDelta, Update
from roost_vm.link.messages.agent_workspace import FileChange
from roost_vm.tasks import Tasks

RECONNECT_SECONDS = 0.5
RECONNECTS = 240
LINE_CHARS = 160
READ_BYTES = 1 << 16


class Chat(Protocol):
    """One conversation. Its methods raise `UnavailableError` while the server cannot be reached."""

    def follow(self, after: int) -> AsyncGenerator[Update]: ...

    async def approval(self, approval_id: str) -> Approval: ...

    async def decide(self, approval_id: str, allow: bool, answer: str) -> None: ...


class Printer:
    """The agent's words go to `words`, and all else to `notes`, so that the answer alone can be piped."""

    def __init__(self, words: TextIO, notes: TextIO) -> None:
        self._words = words
        self._notes = notes
        self._said = ""
        self._mid_line = False

    def show(self, update: Update) -> None:
        if isinstance(update, NewDelta):
            if update.delta.kind == "text":
                self._say_all((self._said if update.delta.offset else "") + update.delta.text)
            return
        match event := update.entry.event:
            case events.Reply(content=content):
                self._say_all("".join(text_of([block]) for block in content))
                self._end_reply()
                for call in (block for block in content if block.get("type") == "tool_use"):
                    self.note(headline(f"{call.get('name')}: {subject_of(call.get('input'))}", LINE_CHARS))
            case events.ToolFinished() if event.outcome != "ok":
                self.note(headline(f"{event.outcome}: {event.output.rstrip().rpartition(chr(10))[2]}", LINE_CHARS))
            case events.Retrying():
                self._end_reply()
                self.note(f"{event.reason} Trying again in {event.delay_seconds:.0f} s.")
            case events.Prepared(setup="failed"):
                self.note(f"The set-up failed, and the agent goes on without it:\n{event.output}")
            case events.Prepared(setup="running"):
                self.note(f"Cloned into {event.directory}. Setting it up; after Ctrl-C, the next message skips that.")
            case events.Prepared():
                self.note(f"The repository is ready in {event.directory}.")
            case events.Compacted():
                self.note("The conversation was summarised to make room.")
            case events.Noted():
                self.note(event.text)
            case events.Rewound():
                self.note("A rewind was undone." if event.undo else f"Rewound to just before: {event.quoted}")
            case events.Pictured():
                self.note("The answer has an image, which the app shows.")
            case events.TurnEnded():
                self._end_reply()

    def note(self, text: str) -> None:
        self._end_line()
        line = f"· {printable(text)}"
        print(f"\x1b[2m{line}\x1b[0m" if self._notes.isatty() else line, file=self._notes, flush=True)

    def _say_all(self, text: str) -> None:
        """Print what is new in `text`, the reply so far."""
        if self._said.startswith(text):
            return
        if not text.startswith(self._said):
            self._end_reply()
        self._words.write(printable(text[len(self._said) :]))
        self._words.flush()
        self._said, self._mid_line = text, not text.endswith("\n")

    def _end_reply(self) -> None:
        self._said = ""
        self._end_line()

    def _end_line(self) -> None:
        if self._mid_line:
            print(file=self._words, flush=True)
        self._mid_line = False


async def watch_turn(chat: Chat, after: int, message_id: str | None, printer: Printer) -> events.TurnEnded:
    """Show the log past `after`, through reconnections, until the turn that takes the message has ended."""
    delivered, failures = message_id is None, 0
    prompts: dict[str, asyncio.Task[None]] = {}
    async with Tasks() as tasks:
        while True:
            try:
                async with contextlib.aclosing(chat.follow(after)) as updates:
                    async for update in updates:
                        printer.show(update)
                        if isinstance(update, NewDelta):
                            continue
                        after, event, failures = update.entry.seq, update.entry.event, 0
                        if isinstance(event, events.Delivered):
                            delivered = delivered or message_id in event.message_ids
                        elif isinstance(event, events.Asked):
                            prompts[event.approval_id] = tasks.spawn(_ask(chat, event, printer, bool(message_id)))
                        elif isinstance(event, events.Answered) and event.approval_id in prompts:
                            prompts.pop(event.approval_id).cancel()
                        elif isinstance(event, events.TurnEnded) and (delivered or not event.more):
                            return event
            except UnavailableError:
                if (failures := failures + 1) > RECONNECTS:
                    raise
            await asyncio.sleep(RECONNECT_SECONDS)


async def _ask(chat: Chat, asked: events.Asked, printer: Printer, own_turn: bool) -> None:
    if not (own_turn and sys.stdin.isatty()):
        printer.note(f"Waiting for you in the app, or for `roost approve {asked.approval_id}`: {asked.title}")
        return
    try:
        approval = await chat.approval(asked.approval_id)
        if approval.kind == "question":
            choices = {str(number): option for number, option in enumerate(approval.options, 1)}
            printer.note("\n".join([approval.title, *(f"  {number}. {option}" for number, option in choices.items())]))
            answer = (await read_line("answer> ") or "").strip()
            await chat.decide(approval.id, bool(answer), choices.get(answer, answer))
        else:
            printer.note(f"{approval.title}\n{particulars(approval)}".rstrip())
            answer = (await read_line("Allow? [y/N, or say why not] ") or "").strip()
            allow = answer.lower() in ("y", "yes")
            await chat.decide(approval.id, allow, "" if allow or answer.lower() in ("n", "no") else answer)
    except (ConflictError, ForbiddenError, UnavailableError) as error:
        printer.note(str(error))


def particulars(approval: Approval) -> str:
    """All that an approval would allow and its title does not say."""
    change, given = approval.change or FileChange(), approval.arguments
    if change.patch:
        return f"{change.summary}\n{change.patch}".strip("\n")
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
    fields = [f"{name}: {text}" for name, text in texts.items() if not (text and approval.title.endswith(f" {text}"))]
    return "\n".join([change.summary, *fields]).strip("\n")


async def read_line(prompt: str) -> str | None:
    """Read from the terminal in a way that can be cancelled. None is the end of input."""
    print(prompt, end="", file=sys.stderr, flush=True)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, READ_BYTES).decode(errors="replace") or None
