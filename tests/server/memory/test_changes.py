"""A save stores what changed, and the whole bundle follows in the background."""

import pytest

from roost_server.memory import rebundling
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.memory import git, saved_copy
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e


@pytest.fixture
def server_settings(model):
    return model_settings(model)


def stored(server):
    files = (server.parts.settings.state_dir / "objects").rglob("*.bundle")
    return {file: file.stat().st_size for file in files}


async def only_bundle(server, user):
    """Wait until the whole bundle has all that is saved."""
    head = (await user.get("/api/v1/memory"))["head"]
    folder = server.parts.settings.state_dir / "objects/users" / user.id / "memory"
    whole = folder / f"refs/heads/main/{head}.bundle"
    await eventually(lambda: whole.exists() and not (folder / "changes").exists())
    return whole


async def test_a_save_adds_only_its_change_and_outlives_a_reset(server, inside, tmp_path):
    await inside.sh("head -c 300000 /dev/urandom | base64 > /memory/long.md; memory save")
    before = stored(server)
    await inside.sh("echo appended >> /memory/long.md; memory save")
    (added,) = (after := stored(server)).keys() - before.keys()
    assert after[added] < 1000
    assert before.items() <= after.items()
    assert (await inside.user.get("/api/v1/memory"))["size_bytes"] == sum(after.values())
    assert (await server.cli("reset", "--yes", user=inside.user)).returncode == 0
    assert await inside.sh("tail -1 /memory/long.md") == "appended\n"
    git(await saved_copy(server, inside.user, tmp_path / "saved"), "fetch", added, "main")


async def test_the_whole_bundle_follows_in_time_after_many_changes_and_at_a_start(server, inside, monkeypatch):
    await inside.sh("memory save")
    for name, value in (("AFTER_SECONDS", 0.05), ("AFTER_CHANGES", 1)):
        with monkeypatch.context() as patch:
            patch.setattr(rebundling, name, value)
            await inside.sh(f"echo {name} > /memory/a.md; memory save")
            await only_bundle(server, inside.user)
    await inside.sh("echo last > /memory/a.md; memory save")
    assert len(stored(server)) == 2
    await server.stop()
    await server.start()
    await only_bundle(server, inside.user)


async def test_a_deleted_conversation_leaves_the_whole_bundle_at_once(server, inside, model, tmp_path):
    model.script(say("Heard."))
    chat = await Chat.start(inside.user)
    await chat.turn("About the walrus")

    async def saved_subject():
        head = (await inside.user.get("/api/v1/memory"))["head"]
        return head and await inside.sh(f"git -C /memory log -1 --format=%s {head}")

    async def is_saved(start):
        return (await saved_subject() or "").startswith(start)

    await eventually(lambda: is_saved("Turn in"))
    await inside.user.delete(f"/api/v1/conversations/{chat.id}")
    await eventually(lambda: is_saved("Forget"))
    git(tmp_path, "clone", "--quiet", "--branch=main", await only_bundle(server, inside.user), "clone")
    assert [path.name for path in (tmp_path / "clone").rglob("*.md")] == ["README.md"]
