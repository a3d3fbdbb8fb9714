"""The modes that an upgrade from the first schema gives to schedules and webhooks."""

import pytest
from sqlalchemy import JSON, MetaData, select

from roost_server.conversations.tables import AgentRow, ConversationRow, ScheduleRow
from roost_server.store.database import make_engine
from roost_server.store.migrate import migrate


def blank(kind):
    return [] if isinstance(kind, JSON) else kind.python_type()


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_each_gets_its_conversations_mode_and_asks_first_if_that_was_deleted(database, request, tmp_path):
    engine = make_engine(tmp_path, request.getfixturevalue("postgres") if database == "postgres" else None)
    migrate(engine, tmp_path, head="0001")
    (first := MetaData()).reflect(engine)

    def insert(name, /, **values):
        table = first.tables[name]
        blanks = {each.name: blank(each.type) for each in table.columns if not each.nullable}
        with engine.begin() as connection:
            connection.execute(table.insert().values(blanks | values))

    for name in ("ada", "bob"):
        insert("users", id=name, name=name)
        insert("agents", user_id=name, webhook_digest=name)
    insert("conversations", key="1", user_id="ada", id="webhook", mode="auto")
    insert("conversations", key="2", user_id="ada", id="news", mode="edits")
    insert("conversations", key="3", user_id="ada", id="task", mode="edits", parent_id="news", pending_approvals=1)
    for name, conversation in (("kept", "news"), ("deleted", "gone"), ("unsent", None)):
        insert("schedules", id=name, user_id="ada", conversation_id=conversation)
    migrate(engine, tmp_path)

    with engine.connect() as connection:
        schedules, webhooks, tasks = (
            dict(connection.execute(select(*columns)).all())
            for columns in (
                (ScheduleRow.id, ScheduleRow.mode),
                (AgentRow.user_id, AgentRow.webhook_mode),
                (ConversationRow.id, ConversationRow.task_approvals),
            )
        )
    engine.dispose()
    assert schedules == {"kept": "edits", "deleted": "ask", "unsent": "auto"}
    assert webhooks == {"ada": "auto", "bob": "ask"}
    assert tasks == {"webhook": 0, "news": 1, "task": 0}
