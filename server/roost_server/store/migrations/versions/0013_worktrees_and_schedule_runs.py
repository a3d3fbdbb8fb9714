"""Keep a task agent's worktree, and a schedule's repository and why it was last not sent"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("worktree", sa.LargeBinary(), nullable=True))
    op.add_column("schedules", sa.Column("repository", sa.LargeBinary(), nullable=True))
    op.add_column("schedules", sa.Column("refusal", sa.Text(), nullable=False, server_default=""))
