"""Search passages and forks of conversations count against the user's share of the database."""

from roost_server.conversations import forking
from tests.support.clients.chat import Chat


async def test_a_fork_that_does_not_fit_is_refused_before_anything_is_copied(start_server, monkeypatch):
    ada = await (await start_server(agent_log_mib=1)).user()
    chat = await Chat.start(ada)
    await chat.send("x" * 200_000)
    copies = []
    monkeypatch.setattr(forking, "_copy", lambda *given: copies.append(given))
    assert "1 MiB" in (await ada.refused("POST", f"{chat.path}/fork", {})).message
    assert not copies


async def test_what_is_stored_for_search_counts_in_bytes(start_server):
    ada = await (await start_server(agent_log_mib=1)).user()
    chat = await Chat.start(ada)
    await chat.send("\ufdfa" * 20_000)  # Folding spells this ligature out, in 33 bytes.
    assert "1 MiB" in (await ada.refused("POST", f"{chat.path}/messages", {"text": "more"})).message
