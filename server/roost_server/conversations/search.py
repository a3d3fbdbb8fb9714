"""Finding text in all of a user's conversations.

On SQLite an index of trigrams narrows the passages down, so any part of a word is found, in any script. PostgreSQL
reads them all.
"""

import asyncio
import bisect
import re
from collections.abc import Sequence

import msgspec
from sqlalchemy import Row, column, select, table
from sqlalchemy.orm import Session

from roost_server.conversations import rewinds
from roost_server.conversations.archive_shapes import SearchHit, SearchResults
from roost_server.conversations.passages import fold, one_line, words_of
from roost_server.conversations.tables import DRAFT, ConversationRow, EventRow, PassageRow
from roost_server.conversations.updates import view
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_chat import Conversation
from roost_vm.link.messages.agent_events import Event, Message

DEFAULT_HITS = 30
MAX_HITS = 100
MAX_QUERY_CHARS = 200
CHARS_BEFORE = 30
CHARS_AFTER = 100
OWNER_CHARS = 5
"""So much of the user's id is looked up with the words, which keeps most of other users' passages from being read."""
_INDEX = table("passage_index", column("rowid"), column("passage_index"))
_TERM = re.compile(r'"([^"]*)"|([^\s"]+)')

_Passage = Row[int, str, int]


async def search(db: Database, user_id: str, query: str, limit: int | None, before: int | None) -> SearchResults:
    terms, count = terms_of(query), min(limit or DEFAULT_HITS, MAX_HITS)

    def read(session: Session) -> tuple[list[Conversation], list[tuple[ConversationRow, EventRow]], int | None]:
        found = _passages(session, user_id, terms, count + 1, before)
        said = [
            (session.get_one(ConversationRow, key), session.get_one(EventRow, (key, seq)))
            for _, key, seq in found[:count]
        ]
        titled = _titled(session, user_id, terms, count) if before is None else []
        return titled, said, found[count - 1][0] if len(found) > count else None

    titled, said, more = await db.run(read)
    return SearchResults(
        titled, await asyncio.to_thread(lambda: [_hit(row, stored, terms[0]) for row, stored in said]), more
    )


def terms_of(query: str) -> list[str]:
    """Each word, or words in quotes, must be there."""
    if len(query) > MAX_QUERY_CHARS:
        raise RoostError(f"A search takes at most {MAX_QUERY_CHARS} characters. Give only the rarest words.")
    found = _TERM.findall(fold(one_line(query.encode(errors="replace").decode())))
    if not (terms := [term for phrase, word in found if (term := phrase.strip() or word)]):
        raise RoostError("There is nothing to search for. Give a word, or a part of one.")
    return sorted(set(terms), key=lambda term: (-len(term), term))


def _passages(session: Session, user_id: str, terms: list[str], limit: int, before: int | None) -> Sequence[_Passage]:
    """The last stored first."""
    query = select(PassageRow.id, PassageRow.conversation_key, PassageRow.seq).filter_by(user_id=user_id)
    drafts = select(ConversationRow.key).filter_by(user_id=user_id, parent_id=DRAFT)
    query = query.where(PassageRow.conversation_key.not_in(drafts))
    order = PassageRow.id.expression
    on_sqlite = session.get_bind().dialect.name == "sqlite"
    if on_sqlite and len(terms[0]) >= 3:
        trigrams = {text[at : at + 3] for text in (*terms, user_id[:OWNER_CHARS]) for at in range(len(text) - 2)}
        order = _INDEX.c.rowid
        query = query.join(_INDEX, order == PassageRow.id)
        query = query.where(_INDEX.c.passage_index.match(" ".join(f'"{each}"' for each in trigrams)))
    query = query.where(*(PassageRow.folded.like(_pattern(term), escape="\\") for term in terms))
    if before is not None:
        query = query.where(order < before)
    return session.execute(query.order_by(order.desc()).limit(limit)).all()


def _pattern(term: str) -> str:
    return "%" + re.sub(r"[%_\\]", r"\\\g<0>", term) + "%"


def _titled(session: Session, user_id: str, terms: list[str], limit: int) -> list[Conversation]:
    titles = select(ConversationRow.key, ConversationRow.title).filter_by(user_id=user_id, parent_id=None)
    folded = ((key, fold(title)) for key, title in session.execute(titles.order_by(ConversationRow.updated_at.desc())))
    keys = [key for key, title in folded if all(term in title for term in terms)]
    return [view(session.get_one(ConversationRow, key)) for key in keys[:limit]]


def _hit(row: ConversationRow, stored: EventRow, term: str) -> SearchHit:
    event = msgspec.json.decode(stored.body, type=Event)
    words = words_of(event)
    start = max(0, fold(words).find(term))
    end = start + len(term)
    if not words.isascii():  # Folding may have moved it.
        start, end = (
            bisect.bisect(range(len(words) + 1), at, key=lambda n: len(fold(words[:n]))) - 1 for at in (start, end)
        )
    return SearchHit(
        conversation_id=row.id,
        title=row.title,
        seq=stored.seq,
        at=stored.at,
        speaker=event.source if isinstance(event, Message) else "agent",
        before="…" * (start > CHARS_BEFORE) + words[max(0, start - CHARS_BEFORE) : start],
        match=words[start:end],
        after=words[end : end + CHARS_AFTER] + "…" * (end + CHARS_AFTER < len(words)),
        set_aside=rewinds.is_set_aside(row.rewinds, stored.seq),
    )
