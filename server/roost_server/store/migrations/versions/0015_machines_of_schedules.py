"""Keep the machine in which each schedule works"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("schedules", sa.Column("machine_id", sa.Text(), nullable=True))
