"""Tie grants to the devices that made them, and remember the identities of removed users."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, column in (("agents", "webhook_device_id"), ("ssh_keys", "device_id"), ("terminal_shares", "device_id")):
        with op.batch_alter_table(table) as batch:
            batch.add_column(sa.Column(column, sa.Text()))
            batch.create_foreign_key(f"fk_{table}_{column}", "devices", [column], ["id"], ondelete="SET NULL")

    op.add_column("oidc_identities", sa.Column("user_name", sa.Text()))
    op.execute("UPDATE oidc_identities SET user_name = (SELECT name FROM users WHERE id = user_id)")
    with op.batch_alter_table("oidc_identities") as batch:
        batch.alter_column("user_name", existing_type=sa.Text(), nullable=False)
        batch.alter_column("user_id", existing_type=sa.Text(), nullable=True)
        batch.drop_constraint("fk_oidc_identities_user_id", type_="foreignkey")
        batch.create_foreign_key("fk_oidc_identities_user_id", "users", ["user_id"], ["id"], ondelete="SET NULL")
