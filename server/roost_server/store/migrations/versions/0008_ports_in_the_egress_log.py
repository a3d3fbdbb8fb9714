"""Note the port of each entry of the egress log"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("egress_log", sa.Column("port", whole_number, nullable=False, server_default="443"))
