"""How commands list conversations, and find one again by the id that a list showed."""

import re
from collections.abc import Sequence

from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages.agent_chat import Conversation

SHORT_ID_CHARS = 8
NAMED_MATCHES = 5
_DRAWN_ID = re.compile(r"[0-9a-f]{4,}")


def is_drawn(conversation_id: str) -> bool:
    """Whether it looks like an id that was drawn at random, or the start of one, and not like a name."""
    return bool(_DRAWN_ID.fullmatch(conversation_id))


def short_id(conversation_id: str) -> str:
    """A name stays whole: a part of it would be another name."""
    start = conversation_id[:SHORT_ID_CHARS]
    return start if is_drawn(start) else conversation_id


def standing(conversation: Conversation) -> str:
    """Its state or, if its last turn went wrong, how."""
    if conversation.state == "idle" and conversation.outcome in ("failed", "limit", "refused"):
        return conversation.outcome
    return conversation.state


def find(given: str, conversations: Sequence[Conversation]) -> Conversation:
    """The one with this id, or else the only one whose id starts so."""
    found = [each for each in conversations if each.id == given]
    found = found or [each for each in conversations if each.id.startswith(given)]
    if not found:
        raise NotFoundError(f"There is no conversation {given!r}.")
    if len(found) > 1:
        ids = ", ".join(sorted(each.id for each in found)[:NAMED_MATCHES])
        raise ConflictError(f"{given!r} starts the ids of {len(found)} conversations ({ids}). Give more of it.")
    return found[0]
