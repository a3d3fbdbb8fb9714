"""What a search looks through: the words of an event, spelled one way."""

import re
import unicodedata

from roost_harness.text import subject_of, text_of
from roost_vm.link.messages import agent_events as events

MAX_PASSAGE_CHARS = 256 << 10
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u201e": '"'}
_CURLY = re.compile(f"[{''.join(_QUOTES)}]")


def words_of(event: events.Event) -> str:
    """What was said, and what each tool call was about, as one line. Thoughts and output are left out."""
    match event:
        case events.Message():
            parts = [event.text, *event.attachments]
        case events.Reply():
            parts = [
                subject_of(block.get("input")) if block.get("type") == "tool_use" else text_of([block])
                for block in event.content
            ]
        case events.TurnEnded():
            parts = [event.partial_text]
        case _:
            return ""
    return one_line(" ".join(parts)[:MAX_PASSAGE_CHARS])


def one_line(text: str) -> str:
    return " ".join(_UNSEEN.sub("", text).split())


def fold(text: str) -> str:
    """Without case, accents or the curl that a phone's keyboard gives to quotes. Stored passages are in this form."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _CURLY.sub(lambda found: _QUOTES[found[0]], unicodedata.normalize("NFC", bare))
