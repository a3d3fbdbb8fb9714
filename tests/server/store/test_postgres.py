"""The store, and a whole server on it, on SQLite and on a real PostgreSQL."""

import asyncio
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, func, select, text
from sqlalchemy.exc import IntegrityError

from roost_server.accounts.audit import AuditLog
from roost_server.accounts.tables import AuditEntry, Device, User
from roost_server.schema import METADATA
from roost_server.store.database import open_database
from roost_server.store.migrate import is_declared
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.chat import CONVERSATIONS, Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.clients.memory import saved_copy
from tests.support.common.server import run_cli
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

POSTGRES = pytest.param("postgres", marks=[pytest.mark.slow, pytest.mark.timeout(900)])
ODD_TEXT = "nul \0 escape \ufdd0 \ufdd00 \ufdd01 quotes '\"\\ %s é 🐦"


def url_of(kind, request):
    return request.getfixturevalue("postgres") if kind == "postgres" else None


@pytest.fixture(params=["sqlite", POSTGRES])
def database_url(request):
    return url_of(request.param, request)


@pytest.fixture
def db(database_url, tmp_path):
    database = open_database(tmp_path, database_url)
    yield database
    database.close()


async def count(db, table):
    return await db.run(lambda session: session.scalar(select(func.count()).select_from(table)))


async def test_the_schema_is_what_the_tables_declare_and_opening_again_keeps_the_rows(db, database_url, tmp_path):
    await db.run(lambda session: session.add(User(name="ada")))
    again = open_database(tmp_path, database_url)
    with again.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_declared})
        assert compare_metadata(context, METADATA) == []
    assert await count(again, User) == 1
    again.close()


async def test_a_transaction_that_fails_leaves_nothing(db):
    def add_twice(session):
        session.add(User(name="ada"))
        session.flush()
        session.add(User(name="ada"))

    with pytest.raises(IntegrityError):
        await db.run(add_twice)
    assert await count(db, User) == 0


async def test_rows_need_their_user_and_go_with_them(db):
    with pytest.raises(IntegrityError):
        await db.run(lambda session: session.add(Device(user_id="u", name="phone")))
    await db.run(lambda session: session.add(User(id="u", name="ada")))
    await db.run(lambda session: session.add(Device(user_id="u", name="phone")))
    await db.run(lambda session: session.execute(delete(User)))
    assert await count(db, Device) == 0


async def test_any_text_and_exact_times_come_back_and_can_be_looked_up(db):
    names = [ODD_TEXT, "\0", "\ufdd00", ""]
    await db.run(lambda session: session.add_all(User(name=name, created_at=1798173000.123456) for name in names))
    for name in names:
        found = await db.run(lambda session, name=name: session.scalars(select(User).filter_by(name=name)).one())
        assert (found.name, found.created_at) == (name, 1798173000.123456)


async def test_two_processes_take_turns(db, database_url, tmp_path):
    other, has_read, may_write = open_database(tmp_path, database_url), threading.Event(), threading.Event()

    def add_next(session):
        number = session.scalar(select(func.count(User.id)))
        if not has_read.is_set():
            has_read.set()
            may_write.wait()
        session.add(User(name=f"user{number}"))

    first = asyncio.create_task(db.run(add_next))
    await eventually(has_read.is_set)
    second = asyncio.create_task(other.run(add_next))
    early, _ = await asyncio.wait([second], timeout=0.3)
    may_write.set()
    await asyncio.gather(first, second)
    other.close()
    assert (early, await count(db, User)) == (set(), 2)


@pytest.mark.slow
async def test_a_cut_connection_is_replaced_and_a_wrong_url_is_named_without_its_password(postgres, tmp_path):
    db, other = open_database(tmp_path, postgres), open_database(tmp_path, postgres)
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    assert await other.run(lambda session: session.scalar(text(f"SELECT pg_terminate_backend(pid, 60000) {others}")))
    assert await count(db, User) == 0
    db.close()
    other.close()
    with pytest.raises(RoostError, match=r"Cannot open the database .*does not exist") as refused:
        open_database(tmp_path, postgres.replace("roost@", "roost:hunter2@") + "x?password=hunter2")
    assert "hunter2" not in str(refused.value)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("source", "target"), [("postgres", "sqlite"), ("sqlite", "postgres")])
async def test_a_server_does_its_job_and_its_backup_is_restored_into_the_other_kind(
    start_server, model, tmp_path, request, source, target
):
    server = await start_server(**model_settings(model), database_url=url_of(source, request))
    assert server.parts.db.engine.dialect.name.startswith(source)
    first = await server.user("ada", admin=True)
    code = (await first.post("/api/v1/pairing-codes"))["code"]
    paired = await server.anonymous.post("/api/v1/pair", {"code": code, "device_name": "phone"})
    ada = Api(server.session, server.url, paired["token"], first.id)

    model.script(call("bash", command="printf 'a\\0b' | tee ~/made"), say(ODD_TEXT), say("On time."), say("Again."))
    chat = await Chat.start(ada, mode="ask")
    await chat.send(ODD_TEXT)
    await chat.decide()
    assert (await chat.finish())["outcome"] == "done"
    assert [outcome for outcome, _ in await chat.results()] == ["ok"]
    await ada.post("/api/v1/schedules", {"when": "in 1 second", "text": ODD_TEXT})
    await ada.post("/api/v1/schedules", {"when": "every day at 8", "text": "news"})
    await eventually(lambda: len(model.requests) == 3)
    scheduled = next(each for each in await ada.get(CONVERSATIONS) if each["id"] != chat.id)
    await Chat(ada, scheduled["id"]).finish()
    await Inside(server, ada).sh("echo fact > /memory/f.md; memory save")
    assert sum(each["requests"] for each in (await ada.get("/api/v1/usage"))["models"]) == 3

    paths = [CONVERSATIONS, f"{chat.path}/events", "/api/v1/schedules", "/api/v1/usage", "/api/v1/egress/log"]
    before = [await ada.get(path) for path in paths]
    made = await server.cli("backup", tmp_path / "backup")
    assert made.returncode == 0, made.stderr
    await server.stop()

    state, url = tmp_path / "elsewhere/state", url_of(target, request)
    elsewhere = {"ROOST_STATE_DIR": str(state), "ROOST_DATABASE_URL": url or ""}
    restored = await run_cli("restore", tmp_path / "backup", env=server.environment() | elsewhere)
    assert restored.returncode == 0, restored.stderr
    server = await start_server(**model_settings(model), state_dir=state, database_url=url)
    assert server.parts.db.engine.dialect.name.startswith(target)
    ada = Api(server.session, server.url, ada.token, ada.id)
    assert [await ada.get(path) for path in paths] == before
    assert (await saved_copy(server, ada, tmp_path / "memory") / "f.md").read_text() == "fact\n"
    assert await Chat(ada, chat.id).turn("Once more") == "Again."
    logged = await count(server.parts.db, AuditEntry)
    await AuditLog(server.parts.db).record("ada", "test.numbering")  # Its id must follow the restored ones.
    assert await count(server.parts.db, AuditEntry) == logged + 1 > 1

    await server.parts.accounts.add_user("bob", admin=True)
    await server.parts.remove_user(ada.id)
    assert await count(server.parts.db, METADATA.tables["conversation_events"]) == 0
