"""Upgrading the schema, shown with a second migration that exists only here."""

import shutil
import sqlite3

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import select

from roost_server.accounts.tables import Device, User
from roost_server.store.database import open_database
from roost_server.store.migrate import HEAD, SCRIPTS, migrate
from roost_vm.errors import RoostError

NEXT = f"""
import sqlalchemy as sa
from alembic import op
revision, down_revision = "next", {HEAD!r}
def upgrade():
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "auto"
    with op.batch_alter_table("users", recreate=recreate) as users:
        users.add_column(sa.Column("shoe_size", sa.Integer))
"""


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
async def used(request, tmp_path):
    """A database with a user and her device, its URL, and scripts that have one more migration."""
    url = request.getfixturevalue("postgres") if request.param == "postgres" else None
    db, user = open_database(tmp_path, url), User(name="ada")
    for row in (user, Device(user_id=user.id, name="phone")):
        await db.run(lambda session, row=row: session.add(row))
    scripts = shutil.copytree(SCRIPTS, tmp_path / "scripts")
    (scripts / "versions/next.py").write_text(NEXT)
    yield db, url, scripts
    db.close()


def test_the_named_head_is_the_newest_script():
    assert ScriptDirectory(str(SCRIPTS)).get_heads() == [HEAD]


async def test_an_upgrade_copies_first_and_keeps_every_row_and_the_older_release_then_refuses(used, tmp_path):
    db, url, scripts = used
    migrate(db.engine, tmp_path, scripts, "next")
    assert await db.run(lambda session: session.scalars(select(Device.name)).all()) == ["phone"]
    copy = sqlite3.connect(tmp_path / "roost.db.before-next")
    assert copy.execute("SELECT name, version_num FROM users, alembic_version").fetchall() == [("ada", HEAD)]
    copy.close()
    with pytest.raises(RoostError, match="from a newer roost"):
        open_database(tmp_path, url)


async def test_an_upgrade_that_fails_changes_nothing(used, tmp_path):
    db, _, scripts = used
    (scripts / "versions/next.py").write_text(f"{NEXT}    raise KeyError\n")
    with pytest.raises(KeyError):
        migrate(db.engine, tmp_path, scripts, "next")
    with db.engine.connect() as connection:
        assert "shoe_size" not in connection.exec_driver_sql("SELECT * FROM users").keys()  # noqa: SIM118
