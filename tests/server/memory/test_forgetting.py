"""What is deleted leaves memory too: a conversation, or a whole user."""

import contextlib
import gzip

import pytest

from roost_server.machines.states import State
from roost_server.memory import timeline
from roost_vm.errors import ForbiddenError
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e


@pytest.fixture
def server_settings(model):
    return model_settings(model)


def observed(server):
    text = b""
    for path in (server.parts.settings.state_dir / "objects").glob("users/*/observations/*/*.jsonl.gz"):
        with contextlib.suppress(FileNotFoundError):  # A thread deletes batches meanwhile.
            text += gzip.decompress(path.read_bytes())
    return text


async def found(user, word):
    return [hit["path"] for hit in await user.get("/api/v1/memory/search", params={"q": word})]


async def test_a_deleted_conversation_leaves_memory_in_any_state_of_the_machine(
    server, ada, inside, model, monkeypatch
):
    monkeypatch.setattr(timeline, "AFTER_WAKE_SECONDS", 3600)
    chats, memory = {}, server.parts.memory
    for word in ("walrus", "narwhal", "dugong", "otter"):
        model.script(say("Heard."))
        chats[word] = await Chat.start(ada)
        await chats[word].turn(f"About the {word}")
    await eventually(lambda: found(ada, "otter"))
    await memory.observations.copy()
    machine = await inside.machine()

    async def delete(word):
        assert word.encode() in observed(server)
        await ada.delete(f"/api/v1/conversations/{chats[word].id}")
        await eventually(lambda: word.encode() not in observed(server))

    async def is_gone():
        return not await found(ada, "walrus")

    await delete("walrus")
    await eventually(is_gone)
    for word, cold in (("narwhal", False), ("dugong", True)):
        await machine.sleep(cold)
        await delete(word)
        assert machine.state is (State.OFF if cold else State.ASLEEP)
        if cold:
            await ada.post("/api/v1/machine/reset")
        assert await found(ada, word) == []
    assert len(await found(ada, "otter")) == 2
    assert b"otter" in observed(server)


async def test_a_user_removed_in_mid_turn_leaves_no_text_on_disk(server, ada, inside, model):
    model.script(say("Heard."), call("bash", command="echo more > /memory/a.md; touch ~/started; sleep 600"))
    chat = await Chat.start(ada)
    await chat.turn("About the walrus")
    await eventually(lambda: found(ada, "walrus"))
    await chat.send("And the narwhal")
    await inside.sh("until test -e ~/started; do sleep 0.05; done")
    bundles = server.parts.memory.bundles
    with bundles.spool() as late:
        await bundles.download(ada.id, late)
        head = await bundles.head(ada.id)
        await server.parts.remove_user(ada.id)
        with pytest.raises(ForbiddenError, match="removed"):
            await bundles.save(ada.id, head, late)
    state = server.parts.settings.state_dir
    assert not (state / "objects/users" / ada.id).exists()
    assert [path.name for path in state.rglob("*") if path.is_file() and b"walrus" in path.read_bytes()] == []
