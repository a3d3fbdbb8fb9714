"""Give schedules and webhooks a mode, keep what an approval shows, and count the approvals of task agents"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("approvals", sa.Column("change", sa.LargeBinary(), nullable=True))
    op.add_column("approvals", sa.Column("reason", sa.Text(), nullable=False, server_default=""))
    op.add_column("conversations", sa.Column("task_approvals", whole_number, nullable=False, server_default="0"))
    op.add_column("schedules", sa.Column("mode", sa.Text(), nullable=False, server_default="ask"))
    op.add_column("agents", sa.Column("webhook_mode", sa.Text(), nullable=False, server_default="ask"))
    op.execute(
        "UPDATE conversations SET task_approvals = (SELECT COALESCE(SUM(task.pending_approvals), 0) "
        "FROM conversations AS task WHERE task.user_id = conversations.user_id AND task.parent_id = conversations.id) "
        "WHERE (user_id, id) IN (SELECT user_id, parent_id FROM conversations WHERE pending_approvals > 0)"
    )
    # The mode of a conversation that was deleted is not known, so its schedule or webhook asks first.
    op.execute(
        "UPDATE schedules SET mode = COALESCE((SELECT mode FROM conversations "
        "WHERE user_id = schedules.user_id AND id = schedules.conversation_id), 'ask')"
    )
    op.execute(
        "UPDATE schedules SET mode = COALESCE((SELECT mode FROM agents WHERE user_id = schedules.user_id), 'auto') "
        "WHERE conversation_id IS NULL"
    )
    op.execute(
        "UPDATE agents SET webhook_mode = COALESCE((SELECT mode FROM conversations "
        "WHERE user_id = agents.user_id AND id = 'webhook'), 'ask')"
    )
