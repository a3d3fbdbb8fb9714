"""Keep the machine in which each webhook works"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("agents", sa.Column("webhook_machine_id", sa.Text(), nullable=True))
