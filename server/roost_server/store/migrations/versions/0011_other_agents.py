"""Keep the agents that users add, and which agent answers in each conversation, schedule and webhook"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "added_agents",
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("command", sa.JSON(), nullable=False),
        sa.Column("asking_mode", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_added_agents_user_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", "name", name=op.f("pk_added_agents")),
    )
    for table in ("conversations", "schedules", "agents"):
        op.add_column(table, sa.Column("agent", sa.Text(), nullable=False, server_default="roost"))
    op.add_column("agents", sa.Column("webhook_agent", sa.Text(), nullable=True))
    op.add_column("conversations", sa.Column("choices", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("conversations", sa.Column("session_id", sa.Text(), nullable=True))
    for column in ("context_tokens", "context_limit"):
        op.add_column("conversations", sa.Column(column, whole_number, nullable=False, server_default="0"))
