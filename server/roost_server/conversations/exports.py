"""A conversation as a document: Markdown to read, or JSON with the whole log."""

import re
from collections.abc import AsyncIterator, Iterator
from datetime import datetime, tzinfo

import msgspec

from roost_harness.text import headline, printable, subject_of, text_of
from roost_server.conversations import rewinds
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.tables import ConversationRow
from roost_server.conversations.updates import view
from roost_vm.link.messages import agent_events as events

JSON_FORMAT = 1
SUBJECT_CHARS = 120
_SPEAKERS = {"user": "You", "schedule": "Schedule", "webhook": "Webhook", "agent": "Another agent"}
_FENCE = re.compile(r"^ {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)$")


async def as_json(log: ConversationLog, row: ConversationRow) -> AsyncIterator[bytes]:
    """An entry on each line."""
    aside = [[span.start, span.stop - 1] for span in reversed(rewinds.set_aside(row.rewinds)) if span]
    head = msgspec.json.encode({"format": JSON_FORMAT, "conversation": view(row), "set_aside": aside})
    yield head.removesuffix(b"}") + b',"entries":[\n'
    async for page in _pages(log, row, current=False):
        yield b"".join(b",\n" * (entry.seq > 1) + msgspec.json.encode(entry) for entry in page)
    yield b"\n]}\n"


async def as_markdown(log: ConversationLog, row: ConversationRow, zone: tzinfo) -> AsyncIterator[bytes]:
    writer = _Markdown(zone)
    facts = [f"Conversation {_code(row.id)}", f"agent {_code(row.agent)}", f"in {_code(row.directory)}"]
    yield printable(f"# {row.title or 'New conversation'}\n\n{', '.join(facts)}.\n").encode()
    async for page in _pages(log, row, current=True):
        yield printable("".join(f"\n{part}\n" for entry in page for part in writer.parts(entry))).encode()


async def _pages(log: ConversationLog, row: ConversationRow, current: bool) -> AsyncIterator[list[events.Entry]]:
    """The log as it was when `row` was read."""
    after = 0

    def read(change: Change) -> list[events.Entry]:
        change.conversation(row.user_id, row.id)  # One that is deleted meanwhile must not seem complete.
        return [entry for entry in change.read(row, after, current=current) if entry.seq <= row.last_seq]

    while page := await log.run(read):
        yield page
        after = page[-1].seq


class _Markdown:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._agent_has_floor = False
        self._calls: dict[str, tuple[str, object]] = {}
        """Each is written with its result, since an agent may say more about it until then."""

    def parts(self, entry: events.Entry) -> Iterator[str]:
        if isinstance(event := entry.event, events.Message):
            self._agent_has_floor = False
            yield f"## {_SPEAKERS[event.source]}, {datetime.fromtimestamp(entry.at, self._zone):%Y-%m-%d %H:%M %Z}"
            yield _closed(event.text)
            yield from (f"Attached: {_code(path)}" for path in event.attachments)
            return
        for part in self._work(event):
            if not self._agent_has_floor:
                self._agent_has_floor = True
                yield "## Agent"
            yield part
        if note := _note(event):
            yield f"*{headline(note, 4000)}*"

    def _work(self, event: events.Event) -> Iterator[str]:
        match event:
            case events.Reply(content=content):
                if text := text_of(content).strip():
                    yield _closed(text)
                calls = (block for block in content if block.get("type") == "tool_use")
                self._calls |= {str(call.get("id")): (str(call.get("name")), call.get("input")) for call in calls}
            case events.ToolChanged() if event.call_id in self._calls:
                self._calls[event.call_id] = event.name, event.input
            case events.ToolFinished() if event.call_id in self._calls:
                yield from _call(*self._calls.pop(event.call_id), event.outcome)
                if event.output.strip():
                    yield _fenced(event.output)
            case events.TurnEnded() | events.Rewound() | events.Forked():
                for name, given in self._calls.values():
                    yield from _call(name, given, "no result")
                self._calls = {}
                if isinstance(event, events.TurnEnded) and event.partial_text.strip():
                    yield _closed(event.partial_text)


def _note(event: events.Event) -> str:
    match event:
        case events.TurnEnded() if event.outcome != "done":
            return event.detail or "The turn ended early."
        case events.Noted():
            return event.text
        case events.Compacted():
            return "Earlier messages were summarised for the model."
        case events.AgentChanged():
            return f"{event.agent} answers from here on."
        case events.Forked():
            return f"Forked from the conversation {event.conversation_id}."
        case events.Pictured() | events.ToolFinished() if event.images:
            return "An image is left out here. The export as JSON has it."
    return ""


def _call(name: str, given: object, outcome: str) -> Iterator[str]:
    subject = subject_of(given)
    shown = headline(subject, SUBJECT_CHARS)
    yield " ".join(
        filter(None, [f"**{headline(name, 80)}**", shown and _code(shown), f"({outcome})" * (outcome != "ok")])
    )
    for key, value in given.items() if isinstance(given, dict) else ():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if text != shown:
            yield f"{_code(key)}:\n{_fenced(text)}" if "\n" in text or not text else f"{_code(key)}: {_code(text)}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", printable(text)))])


def _code(text: str) -> str:
    ticks, space = _backticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _fenced(text: str) -> str:
    ticks = _backticks(text, 3)
    return f"{ticks}\n{text.rstrip()}\n{ticks}"


def _closed(text: str) -> str:
    """A block of code that was left open would take in the rest of the document."""
    opened = ""
    for found in filter(None, map(_FENCE.match, text.splitlines())):
        if not opened:
            opened = found[1]
        elif found[1].startswith(opened) and not found[2].strip():
            opened = ""
    return f"{text.rstrip()}\n{opened}".rstrip()
