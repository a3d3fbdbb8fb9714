"""Count each user's failed turns, and note where a conversation changed its model"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("conversations", sa.Column("model_seq", whole_number, nullable=False, server_default="0"))
    op.create_table(
        "agent_failures",
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("count", whole_number, nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_agent_failures_user_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", "cause", name=op.f("pk_agent_failures")),
    )
