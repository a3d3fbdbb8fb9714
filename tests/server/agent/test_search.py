"""Searching conversations, on SQLite and on a real PostgreSQL."""

import json

import msgspec
import pytest
from sqlalchemy import JSON, MetaData, Table, text

from roost_server.backup.restore import restore
from roost_server.conversations import passages
from roost_server.conversations.search import search
from roost_server.conversations.shapes import NewConversation
from roost_server.sections import load_settings
from roost_server.store.database import make_engine, open_database
from roost_server.store.migrate import migrate
from roost_vm.link.messages.agent_events import Message, Reply, ToolFinished
from tests.support.clients.backups import back_up
from tests.support.clients.chat import CONVERSATIONS
from tests.support.common.waiting import eventually

SEARCH = "/api/v1/conversation-search"
ODD = "Die Stra\u00dfe zum Cafe\u0301 \ufb01ne\0 \u201cquoted\u201d don\u2019t\r\n100%_done C:\\tmp 数据库迁移 \x1b[31m"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database_url(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture
def server_settings(database_url):
    return {"database_url": database_url}


async def store(server, user, name, *events, title=""):
    def append(change):
        row = server.parts.chat.conversations.open(change, user.id, NewConversation(name, title))
        for number, event in enumerate(events):
            change.append(row, Message(f"m{row.last_seq}-{number}", event) if isinstance(event, str) else event)

    await server.parts.chat.log.run(append)


async def found(user, query, **more):
    hits = (await user.get(SEARCH, params={"q": query, **more}))["hits"]
    return [(hit["conversation_id"], hit["seq"], hit["match"]) for hit in hits]


async def test_any_part_of_what_was_said_is_found_however_it_is_spelled(server, ada):
    blocks = [
        {"type": "thinking", "thinking": "unspoken"},
        {"type": "text", "text": "I renamed parseConfigFile."},
        {"type": "tool_use", "id": "1", "name": "edit", "input": {"path": "src/loader.py"}},
    ]
    await store(
        server, ada, "a", ODD, Reply(blocks, "tool_use", "m"), ToolFinished("1", "ok", "printed"), title="Émile"
    )
    for query, seq, match in [
        ("STRASSE cafe", 1, "Stra\u00dfe"),
        ("caf\u00e9", 1, "Cafe\u0301"),
        ("fine", 1, "\ufb01ne"),
        ("don't", 1, "don\u2019t"),
        ("\u201cdon\u2019t 100%_\u201d", 1, "don\u2019t 100%_"),
        ("c:\\tmp", 1, "C:\\tmp"),
        ("迁移", 1, "迁移"),
        ("据库迁", 1, "据库迁"),
        ('config "', 2, "Config"),
        ("loader.py renamed", 2, "loader.py"),
    ]:
        assert await found(ada, query) == [("a", seq, match)], query
    for query in ("unspoken", "printed", '"cafe zum"', "z_m", "d%e", "cafe renamed", "NOT OR *", ada.id[:5]):
        assert await found(ada, query) == [], query
    assert [each["id"] for each in (await ada.get(SEARCH, params={"q": "emile"}))["titled"]] == ["a"]
    for query, why in (("", "nothing to search"), (' "" \0', "nothing to search"), ("x" * 201, "at most 200")):
        assert why in (await ada.refused("GET", SEARCH, params={"q": query})).message


async def test_pages_go_from_the_latest_back_and_hold_nothing_deleted_or_of_other_users(server, ada):
    eve = await server.user("eve")
    await store(server, ada, "old", "a needle", "hay", "a needle")
    await store(server, eve, "old", "her needle", title="needle")
    await store(server, ada, "gone", "a needle", title="needle")
    await store(server, ada, "new", "x" * 500 + " needle " + "y" * 500)
    await ada.delete(f"{CONVERSATIONS}/gone")
    for query in ("needle", "ne"):
        first = await ada.get(SEARCH, params={"q": query, "limit": 2})
        assert [(hit["conversation_id"], hit["seq"]) for hit in first["hits"]] == [("new", 1), ("old", 3)]
        assert (first["titled"], first["hits"][0]["before"]) == ([], "…" + "x" * 29 + " ")
        assert await found(ada, query, before=first["more"]) == [("old", 1, query)]
    await ada.post(f"{CONVERSATIONS}/new/fork", {"id": "fork"})
    await ada.delete(f"{CONVERSATIONS}/new")
    assert await found(ada, "xxx") == [("fork", 1, "xxx")]


@pytest.mark.parametrize("database_url", [None])
async def test_the_index_keeps_no_trace_of_a_deleted_conversation(server, ada):
    def traces():
        return any("жщ".encode() in path.read_bytes() for path in server.state_dir.glob("roost.db*"))

    await store(server, ada, "stays", "other words")
    await store(server, ada, "goes", "the password is фжщъ")
    assert traces()
    await ada.delete(f"{CONVERSATIONS}/goes")
    await eventually(lambda: not traces())
    assert await found(ada, "words") == [("stays", 1, "words")]


@pytest.mark.parametrize("database_url", [None])
async def test_a_deleted_fork_leaves_no_observation_of_the_days_before_it_was_made(server, ada):
    def backdate(session):
        session.execute(text("UPDATE conversations SET created_at = created_at - 200000"))
        session.execute(text("UPDATE conversation_events SET at = at - 200000"))

    def batches():
        return list(server.state_dir.glob("objects/**/*.jsonl.gz"))

    await store(server, ada, "old", "a needle")
    await server.parts.db.run(backdate)
    await ada.post(f"{CONVERSATIONS}/old/fork", {"id": "fork"})
    await server.parts.memory.observations.copy()
    assert len(batches()) == 3
    for name in ("old", "fork"):
        await ada.delete(f"{CONVERSATIONS}/{name}")
    await eventually(lambda: not batches())


async def test_what_the_last_release_stored_is_found(database_url, tmp_path):
    engine = make_engine(tmp_path, database_url)
    migrate(engine, tmp_path, head="0006")
    call = {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "make lint"}}
    said = [Message("m", ODD, ["~/a.png"]), Reply([{"type": "text", "text": "Done"}, call], "tool_use", "m")]
    with engine.begin() as connection:
        fill(connection, "users", id="ada", name="ada")
        fill(connection, "conversations", key="k", user_id="ada", id="old", mode="ask", last_seq=2)
        for seq, event in enumerate(said, 1):
            body = msgspec.json.encode(event)
            fill(
                connection,
                "conversation_events",
                conversation_key="k",
                seq=seq,
                kind=json.loads(body)["type"],
                body=body,
            )
    engine.dispose()
    db = open_database(tmp_path, database_url)
    for query, seqs in (("strasse", [1]), ("make lint", [2])):
        assert [hit.seq for hit in (await search(db, "ada", query, None, None)).hits] == seqs
    stored = await db.run(lambda session: session.scalars(text("SELECT folded FROM passages ORDER BY seq")).all())
    assert stored == [passages.fold(passages.words_of(event)) for event in said]
    marks = await db.run(lambda session: session.execute(text("SELECT seq, mark FROM file_marks")).all())
    assert marks == [(2, None)]
    db.close()


def fill(connection, name, /, **given):
    """Add a row to a table as it is at that revision, with blanks for what it needs."""
    table = Table(name, MetaData(), autoload_with=connection)
    needed = (each for each in table.columns if not each.nullable)
    blanks = {each.name: [] if isinstance(each.type, JSON) else each.type.python_type() for each in needed}
    connection.execute(table.insert().values(blanks | given))


@pytest.mark.slow
async def test_a_restored_backup_is_searched(server, ada, start_server, tmp_path):
    await store(server, ada, "a", "a needle")
    await back_up(server, file := tmp_path / "backup")
    await restore(load_settings({"ROOST_STATE_DIR": str(tmp_path / "new")}), file)
    restored = await start_server(state_dir=tmp_path / "new")
    assert await found(await restored.user(), "needle") == [("a", 1, "needle")]
