"""Share links."""

from unittest.mock import AsyncMock

import pytest

from roost_server.machines.states import State
from roost_server.terminals.news import TerminalNews
from roost_server.terminals.shares import Shares
from roost_vm.link.messages.terminals import ListTerminals, TerminalList
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

SHARE = "/api/v1/terminals/main/shares"
SHARES = "/api/v1/terminal-shares"


@pytest.fixture
async def owner(ada, attach):
    return await attach(ada)


async def test_a_link_is_read_only_and_shows_only_its_terminal(server, ada, attach, owner):
    await attach(ada, terminal="private")
    link = await ada.post(SHARE)
    visitor = await attach(ada, share=link["url"], terminal="private", cols=40, viewer=owner.fields["viewer"])
    assert visitor.all("attached", terminal="main", read_only=True)

    await visitor.type("touch intruded\r")
    await visitor.send("resize", cols=30, rows=10)
    await visitor.send("ping")
    await visitor.gets("pong")
    await owner.run("ls intruded; stty size")

    await visitor.shows("No such file")
    assert "24 80" in owner.lines
    assert (await visitor.api.refused("GET", "/api/v1/terminals")).status == 401

    machine = await server.parts.machines.of(ada.id)
    await machine.sleep()
    late = await attach(ada, share=link["url"], wait=False)
    await late.shows("No such file")
    await late.type("x")
    await late.send("wake")
    await late.send("ping")
    await late.gets("pong")
    assert machine.state is State.ASLEEP


async def test_a_writable_link_types_until_its_owner_revokes_it(server, ada, attach, owner):
    link = await ada.post(SHARE, {"writable": True})
    visitor = await attach(ada, share=link["url"])
    await visitor.run("echo visitor-$((6*7))")
    await owner.shows("visitor-42")
    assert await ada.get(SHARES) == [{name: value for name, value in link.items() if name != "url"}]

    other = await server.user("bob")
    assert await other.get(SHARES) == []
    assert (await other.refused("DELETE", f"{SHARES}/{link['id']}")).status == 404
    await ada.delete(f"{SHARES}/{link['id']}")

    assert await visitor.close_code() == 4401
    assert await (await attach(ada, share=link["url"], wait=False)).close_code() == 4401


async def test_a_link_expires_even_under_an_open_socket(ada, attach, owner):
    link = await ada.post(SHARE, {"expires_in_seconds": 0.5})
    visitor = await attach(ada, share=link["url"], wait=False)
    assert await visitor.close_code() == 4401
    assert await ada.get(SHARES) == []


async def test_a_link_follows_a_rename_and_ends_with_its_shell(ada, attach, owner):
    link = await ada.post(SHARE, {"writable": True})
    await ada.patch("/api/v1/terminals/main", {"name": "demo"})
    visitor = await attach(ada, share=link["url"])
    assert visitor.all("attached", terminal="demo")

    await owner.type("exit\r")
    await visitor.gets("exit")
    await attach(ada, terminal="demo")

    assert await (await attach(ada, share=link["url"], wait=False)).close_code() in (4401, 4404)

    async def none_left():
        return await ada.get(SHARES) == []

    await eventually(none_left)


async def test_late_news_neither_keeps_a_dead_link_nor_ends_a_new_one(server, ada, owner, monkeypatch):
    link = await ada.post(SHARE)
    machine = await server.parts.machines.of(ada.id)
    news = TerminalNews(machine, server.parts.feed, server.parts.notifier, Shares(server.parts.db))
    await news._list_changed(machine.link, [])
    assert [each["id"] for each in await ada.get(SHARES)] == [link["id"]]

    monkeypatch.setattr(server.parts.terminals.shares, "follow", AsyncMock())
    await owner.type("exit\r")
    await owner.gets("exit")
    await news._list_changed(machine.link, (await machine.link.call(ListTerminals(), TerminalList)).terminals)
    assert await ada.get(SHARES) == []


async def test_suspending_the_owner_ends_the_visit(server, ada, attach, owner):
    link = await ada.post(SHARE)
    visitor = await attach(ada, share=link["url"])
    await server.parts.suspend_user(ada.id)
    assert await visitor.close_code() == 4401
    assert await (await attach(ada, share=link["url"], wait=False)).close_code() == 4401
