"""Index what was said in conversations, and keep their rewinds and the marks of their files"""

import json
import re
import unicodedata
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

BATCH_ROWS = 500
INDEX = (
    """CREATE VIRTUAL TABLE passage_index USING fts5(
        user_id, folded, content=passages, content_rowid=id, tokenize='trigram case_sensitive 1',
        detail=none, columnsize=0)""",
    "INSERT INTO passage_index(passage_index) VALUES ('rebuild')",
    """CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
        INSERT INTO passage_index(rowid, user_id, folded) VALUES (new.id, new.user_id, new.folded); END""",
    """CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
        INSERT INTO passage_index(passage_index, rowid, user_id, folded)
        VALUES ('delete', old.id, old.user_id, old.folded); END""",
)


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

    def of_a_conversation(table: str) -> sa.ForeignKeyConstraint:
        name = op.f(f"fk_{table}_conversation_key")
        return sa.ForeignKeyConstraint(["conversation_key"], ["conversations.key"], name=name, ondelete="CASCADE")

    op.add_column("conversations", sa.Column("rewinds", sa.JSON(), nullable=False, server_default="[]"))
    op.create_table(
        "file_marks",
        sa.Column("conversation_key", sa.Text(), nullable=False),
        sa.Column("seq", whole_number, autoincrement=False, nullable=False),
        sa.Column("mark", sa.Text(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=False),
        of_a_conversation("file_marks"),
        sa.PrimaryKeyConstraint("conversation_key", "seq", name=op.f("pk_file_marks")),
    )
    op.execute(
        "INSERT INTO file_marks (conversation_key, seq, problem) "
        "SELECT key, last_seq, 'The message is from before roost kept copies of files.' FROM conversations"
    )
    passages = op.create_table(
        "passages",
        sa.Column("id", whole_number, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("conversation_key", sa.Text(), nullable=False),
        sa.Column("seq", whole_number, nullable=False),
        sa.Column("folded", sa.Text(), nullable=False),
        of_a_conversation("passages"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_passages")),
    )
    connection = op.get_bind()
    said = sa.text(
        "SELECT user_id, key, seq, body FROM conversation_events JOIN conversations ON key = conversation_key "
        "WHERE kind IN ('message', 'reply', 'turn_ended') ORDER BY at, seq"
    )
    for batch in connection.execute(said.execution_options(yield_per=BATCH_ROWS)).partitions(BATCH_ROWS):
        rows = [
            {"user_id": user_id, "conversation_key": key, "seq": seq, "folded": folded}
            for user_id, key, seq, body in batch
            if (folded := _folded(json.loads(body)))
        ]
        if rows:
            connection.execute(passages.insert(), rows)
    op.create_index(op.f("ix_passages_conversation_key"), "passages", ["conversation_key"])
    if connection.dialect.name == "sqlite":
        for statement in INDEX:
            op.execute(statement)


def _folded(event: dict[str, Any]) -> str:
    """As `conversations/passages.py` had it at this revision."""
    parts = [event.get("text", ""), *event.get("attachments", ()), event.get("partial_text", "")]
    for block in event.get("content", ()):
        if block.get("type") == "text":
            parts.append(str(block.get("text", "")))
        elif block.get("type") == "tool_use" and isinstance(given := block.get("input"), dict):
            names = ("command", "pattern", "path", "question", "title", "text", "name", "id")
            parts.append(next((str(given[name]) for name in names if name in given), ""))
    text = re.sub("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "", " ".join(parts)[: 256 << 10])
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", " ".join(text.split())).casefold())
    return re.sub("[\u201c\u201d\u201e]", '"', re.sub("[\u2018\u2019]", "'", unicodedata.normalize("NFC", text)))
