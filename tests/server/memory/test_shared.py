"""A user's machines share one memory."""

import asyncio

import pytest

from tests.support.clients.machines import create, fork, sh
from tests.support.clients.memory import saved_copy
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


async def test_notes_written_at_once_on_two_machines_both_survive_and_reach_each(server, ada, tmp_path):
    main = await server.parts.machines.of(ada.id)
    await sh(main, "echo start > /memory/both.md; memory save")
    other = await fork(server, ada, "other")
    writing = "echo {0} > /memory/{0}.md; echo {0} >> /memory/both.md; memory save"
    await asyncio.gather(sh(main, writing.format("left")), sh(other, writing.format("right")))

    saved = await saved_copy(server, ada, tmp_path / "copy")
    assert sorted((saved / "both.md").read_text().split()) == ["left", "right", "start"]
    for machine in (main, other):

        async def has_both(machine=machine):
            return await sh(machine, "cat /memory/left.md /memory/right.md 2>&1; true") == "left\nright\n"

        await eventually(has_both)
    assert (await ada.get("/api/v1/memory"))["error"] is None

    await main.sleep()
    await sh(other, "echo meanwhile > /memory/later.md; memory save")
    assert (await ada.get("/api/v1/memory/note?path=later.md"))["text"] == "meanwhile\n"
    assert not main.link
    assert await sh(main, "cat /memory/later.md") == "meanwhile\n"


@pytest.mark.slow
async def test_a_removal_saves_the_notes_first_and_is_refused_if_some_would_be_lost(server, ada):
    main, other = await server.parts.machines.of(ada.id), await create(server, ada, "other")
    await sh(
        other, "cd /memory; echo kept > kept.md; memory save; echo aside >> kept.md; git stash -q; echo new > n.md"
    )
    refusal = await ada.refused("DELETE", "/api/v1/machines/other")
    assert (refusal.status, "stash" in str(refusal)) == (409, True)
    assert await sh(main, "cat /memory/n.md; memory save >&2") == "new\n"
    assert (await ada.get("/api/v1/memory"))["error"].startswith("On other: ")

    await ada.delete("/api/v1/machines/other?discard_memory=true")

    async def is_saved():
        return (await ada.get("/api/v1/memory"))["error"] is None

    await eventually(is_saved)


@pytest.mark.slow
async def test_memory_that_is_still_blank_gives_way_to_the_saved_one(server, ada):
    main, other = await server.parts.machines.of(ada.id), await create(server, ada, "other")
    await sh(other, "true")
    await sh(main, "echo 'Only this.' > /memory/README.md; memory save")
    assert await sh(other, "memory save >&2; cat /memory/README.md; git -C /memory status --short") == "Only this.\n"
    assert await sh(other, "git -C /memory rev-parse main") == await sh(main, "git -C /memory rev-parse main")
