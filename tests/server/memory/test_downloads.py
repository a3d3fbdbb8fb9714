"""Who may download memory, and how many copies of it they can make the host hold."""

import asyncio

import pytest

from roost_server.memory.routes import MAX_DOWNLOADS_PER_USER
from tests.support.common.waiting import eventually


@pytest.fixture
def fetches(server, monkeypatch):
    """A store that has a bundle and never finishes giving it. Lists the users who wait for theirs."""
    waiting = []

    async def head(user_id):
        return "0" * 40

    async def download(user_id, into):
        waiting.append(user_id)
        await asyncio.Future()

    monkeypatch.setattr(server.parts.memory.bundles, "head", head)
    monkeypatch.setattr(server.parts.memory.bundles, "download", download)
    return waiting


async def test_downloads_are_few_and_end_with_the_device_that_asked(server, ada, fetches):
    links = [
        (await ada.post("/api/v1/memory/downloads", {"format": "bundle"}))["url"]
        for _ in range(MAX_DOWNLOADS_PER_USER + 2)
    ]
    unused, excess, *running = links
    downloads = asyncio.gather(*(server.anonymous.refused("GET", link) for link in running))
    await eventually(lambda: len(fetches) == len(running))
    assert "4 memory downloads" in (await server.anonymous.refused("GET", excess)).message

    (device,) = await ada.get("/api/v1/devices")
    await ada.delete(f"/api/v1/devices/{device['id']}")
    assert [refusal.status for refusal in await downloads] == [401] * len(running)
    assert (await server.anonymous.refused("GET", unused)).status == 401
    assert len(fetches) == len(running)
