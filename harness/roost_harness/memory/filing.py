"""Recording turns in the timeline, and filing messages under their threads. Filing one twice changes nothing."""

import hashlib
import re
from datetime import UTC, datetime

from roost_harness.memory.layout import TYPES
from roost_harness.memory.notebook import Notebook, write_file
from roost_harness.memory.notes import Note, compose
from roost_harness.memory.periods import RAW_STAMP
from roost_harness.memory.threads import parts_of, write_thread
from roost_vm.link.messages.agent_workspace import RecordTurn
from roost_vm.link.messages.memory import Mail


def thread_of(conversation_id: str) -> str:
    return f"chat-{re.sub(r'[^0-9A-Za-z]', '', conversation_id)}"


def file_turn(notebook: Notebook, turn: RecordTurn) -> None:
    thread = thread_of(turn.conversation_id)
    # A conversation that is deleted and made again, such as the webhook's, counts its events from 1 again.
    entry = f"turn {turn.seq} at {turn.ended_at:.3f}"
    if extended := _with_entry(notebook, "comms/chat", thread, turn.title, entry, turn.ended_at, turn.text):
        name = f"{datetime.fromtimestamp(turn.ended_at, UTC):{RAW_STAMP}}-{thread}-{turn.seq}"
        write_file(notebook.root / f"timeline/raw/{name}.md", compose(name, "turn", f"In [[{thread}]]:\n\n{turn.text}"))
        write_thread(notebook, extended)  # Last, since it marks the turn as filed.


def file_mail(notebook: Notebook, mail: Mail) -> None:
    thread, message = (hashlib.sha256(each.encode()).hexdigest()[:12] for each in (mail.thread_id, mail.message_id))
    entry = f"message {message}"
    if extended := _with_entry(notebook, "comms/email", f"mail-{thread}", mail.subject, entry, mail.at, mail.text):
        write_thread(notebook, extended)


def _with_entry(
    notebook: Notebook, folder: str, thread: str, title: str, entry: str, at: float, text: str
) -> Note | None:
    """The thread's note with the entry added, or None if it has it. A note that was moved or promoted is found."""
    path = notebook.place_of(thread)
    heading = f"# {' '.join(title.split()) or thread}"
    earlier = notebook.note(path).text if path else compose(thread, TYPES[folder], heading)
    mark = f"<!-- {entry} -->"
    parts = (notebook.note(part).text for part in parts_of(notebook, thread).values())
    if any(f"\n{mark}\n" in each for each in (earlier, *parts)):
        return None
    section = f"{mark}\n## {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC\n\n{text.strip()}\n"
    return Note(path or f"{folder}/{thread}.md", f"{earlier.rstrip()}\n\n{section}")
