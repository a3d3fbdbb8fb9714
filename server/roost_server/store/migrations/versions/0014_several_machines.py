"""Keep where each fork came from, and each user's quota of machines"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for column in ("forked_from", "conversation_id"):
        op.add_column("machines", sa.Column(column, sa.Text(), nullable=True))
    op.add_column("machines", sa.Column("partial", sa.Boolean(), nullable=False, server_default=sa.false()))
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("machines", sa.Column("max_machines", whole_number, nullable=True))
