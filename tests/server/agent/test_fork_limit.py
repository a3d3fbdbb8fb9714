"""A fork of a conversation counts against the user's share of the database."""

from roost_server.conversations import branching
from tests.support.clients.chat import Chat


async def test_a_fork_that_does_not_fit_is_refused_before_anything_is_copied(start_server, monkeypatch):
    ada = await (await start_server(agent_log_mib=1)).user()
    chat = await Chat.start(ada)
    for _ in range(3):
        await chat.send("x" * 200_000)
    copies = []
    monkeypatch.setattr(branching, "_copy", lambda *given: copies.append(given))
    assert "1 MiB" in (await ada.refused("POST", f"{chat.path}/fork", {})).message
    assert not copies
