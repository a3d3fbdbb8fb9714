"""Memory from a real machine to the store and back."""

import asyncio
import gzip
import io
import json
import time
import zipfile

import pytest

from roost_harness.memory.notes import compose
from roost_server.memory import saving, timeline
from roost_server.memory.part import open_objects
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.messages.memory import Mail
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.clients.memory import git, saved_copy
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Refusal, call, say

pytestmark = pytest.mark.e2e
NOTE = compose("cat", "fact", "The cat is called Biscuit.")
FACT = f"echo '{NOTE}' > /memory/knowledge/facts/cat.md"


@pytest.fixture
def server_settings(model):
    return model_settings(model)


@pytest.fixture(params=["folder", pytest.param("minio", marks=pytest.mark.slow)])
def store_settings(request):
    return request.getfixturevalue("minio").settings if request.param == "minio" else {}


async def saved_with(inside, text):
    """Wait until the saved head has that text."""

    async def holds():
        head = (await inside.user.get("/api/v1/memory"))["head"]
        return head and (await inside.run(f"git -C /memory grep -q '{text}' {head}")).status == 0

    await eventually(holds)


@pytest.mark.parametrize("placement", ["guest", pytest.param("host", marks=pytest.mark.slow)])
async def test_a_fact_outlives_a_reset(start_server, model, store_settings, placement):
    server = await start_server(**model_settings(model), **store_settings, agent_placement=placement)
    ada = await server.user()
    inside = Inside(server, ada)
    model.script(call("bash", command=FACT), say("Noted."), say("Biscuit."))
    await (await Chat.start(ada)).turn("My cat is called Biscuit")
    await saved_with(inside, "Noted.")
    await inside.sh("touch ~/marker")

    assert (await server.cli("reset", "--yes", user=ada)).returncode == 0
    await (await Chat.start(ada)).turn("What is my cat called?")
    assert "The cat is called Biscuit." in model.requests[-1].system
    assert "memory promote" in model.requests[-1].system
    assert (await inside.run("test -e ~/marker")).status == 1
    await saved_with(inside, "What is my cat called")  # Until then, drafts come and go in the folders searched below.
    filed = await inside.sh("cd /memory; memory check; grep -l 'My cat is' -r timeline comms; git log --format=%an")
    assert "timeline/raw/" in filed
    assert "comms/chat/" in filed
    assert "roost agent" in filed


async def test_plain_git_saves_and_concurrent_pushes_lose_nothing(server, inside, tmp_path):
    await inside.sh(
        """
        export {GIT_AUTHOR,GIT_COMMITTER}_{NAME,EMAIL}=someone
        memory sync; cd /memory; echo start > shared.md; git add -A; git commit -qm "By hand"; git push -q
        for n in 1 2 3; do git clone -q roost::memory ~/copy$n; done
        for n in 1 2 3; do (
            cd ~/copy$n; echo "note $n" > note$n.md; git add -A; git commit -qm $n
            until git push -q 2>/dev/null; do git pull -q --no-rebase --no-edit; done
        ) & done; wait
        cd ~/copy1; git pull -q; echo theirs >> shared.md; git commit -qam x; git push -q
        echo ours >> /memory/shared.md; memory save
        """
    )
    saved = await saved_copy(server, inside.user, tmp_path / "saved")
    assert {path.name for path in saved.glob("note*")} == {"note1.md", "note2.md", "note3.md"}
    assert sorted((saved / "shared.md").read_text().split()) == ["ours", "start", "theirs"]
    forced = await inside.run("cd ~/copy2; git reset -q --hard HEAD~1; git push --force")
    assert "has commits that this push lacks" in forced.err


async def test_a_commit_is_pushed_unasked_and_an_edit_before_sleep(server, inside, tmp_path):
    await inside.sh("memory sync; cd /memory; echo committed > a.md; git add -A; git commit -qm 'By hand'")
    await saved_with(inside, "committed")
    await inside.sh("echo edited > /memory/b.md")
    await (await inside.machine()).sleep()
    assert (await saved_copy(server, inside.user, tmp_path / "saved") / "b.md").read_text() == "edited\n"


@pytest.mark.slow
async def test_a_sleep_saves_only_if_something_has_changed(server, inside, tmp_path, monkeypatch):
    machine, real, saves = await inside.machine(), saving.run_memory, []
    monkeypatch.setattr(saving, "run_memory", lambda *arguments: saves.append(1) or real(*arguments))

    async def saves_after(script):
        await inside.sh(script)
        saves.clear()
        await machine.sleep()
        return bool(saves)

    assert await saves_after("echo one > /memory/a.md; touch -d 2020-01-01 /memory/a.md; memory save")
    assert not await saves_after("echo elsewhere > ~/file; cat /memory/a.md")
    assert await saves_after("echo two > /memory/a.md; touch -d 2020-01-01 /memory/a.md")
    assert (await saved_copy(server, inside.user, tmp_path / "saved") / "a.md").read_text() == "two\n"

    stash = "echo three > /memory/a.md; git -C /memory stash -q"
    assert [await saves_after(stash), await saves_after("true"), await saves_after("true")] == [True] * 3
    assert "stash" in (await inside.user.get("/api/v1/memory"))["error"]


async def test_a_failed_push_is_shown_and_retried(server, inside, monkeypatch):
    monkeypatch.setattr(saving, "RETRY_SECONDS", (0.05,))
    await inside.sh("memory sync")

    def down(*_, **__):
        raise UnavailableError("S3 cannot be reached.")

    with monkeypatch.context() as patch:
        patch.setattr("roost_server.store.folder.write_private", down)
        assert "S3 cannot be reached" in (await inside.run("echo later > /memory/a.md; memory save")).err
        assert (await inside.user.get("/api/v1/memory"))["error"] == "S3 cannot be reached."
    await saved_with(inside, "later")

    async def is_cleared():
        return (await inside.user.get("/api/v1/memory"))["error"] is None

    await eventually(is_cleared)


async def test_an_oversized_push_is_refused_and_the_saved_memory_stays(start_server, tmp_path):
    server = await start_server(memory_vault_mib=1)
    inside = Inside(server, await server.user())
    await inside.sh("echo kept > /memory/a.md; memory sync")
    await inside.sh("git clone -q roost::memory ~/copy; cd ~/copy; head -c 2M /dev/urandom > big; git add big")
    pushing = await inside.run("cd ~/copy; git -c user.name=a -c user.email=a commit -qm Big; git push")
    assert "limit of 1 MiB" in pushing.err
    assert {path.name for path in (await saved_copy(server, inside.user, tmp_path / "s")).glob("[a-z]*")} == {"a.md"}


async def test_finished_periods_are_summarised_on_the_users_budget(server, inside, model, monkeypatch):
    monkeypatch.setattr(timeline, "AFTER_WAKE_SECONDS", 3600)  # Only the runs below may use the script.
    memory, ada = server.parts.memory, inside.user
    await ada.patch("/api/v1/me", {"time_zone": "Asia/Kolkata"})
    await inside.sh("memory sync; echo 'Chose the blue tiles.' > /memory/timeline/raw/2026-03-02T040000Z-a.md")
    machine, now = await inside.machine(), 1_772_431_200  # 06:00 UTC on that day
    model.script(Refusal(529), say("- Chose", stop_reason="max_tokens"), say("- Blue tiles.", output_tokens=77))
    for _ in range(2):
        with pytest.raises(RoostError):
            await memory.timeline.coarsen(machine, machine.link, now)
        assert "blue tiles" in await inside.sh("cat /memory/timeline/raw/*")
    await memory.timeline.coarsen(machine, machine.link, now)
    assert "Chose the blue tiles." in model.requests[-1].last_text
    assert (await inside.sh("cd /memory/timeline; find . -type f")).split() == ["./hourly/2026-03-02T09.md"]
    await saved_with(inside, "Blue tiles.")
    assert '"output_tokens": 82' in json.dumps(await ada.get("/api/v1/usage"))


async def test_notes_are_summarised_only_at_the_provider_that_their_user_chose(server, inside, model, openai_model):
    await (await server.user("root", admin=True)).put("/api/v1/admin/providers/home", openai_model.provider())
    await inside.user.patch("/api/v1/agent", {"model": "home/small"})
    await inside.sh("memory sync; echo 'Chose the blue tiles.' > /memory/timeline/raw/2026-03-02T040000Z-a.md")
    openai_model.script(say("- Blue tiles."))
    machine = await inside.machine()
    await server.parts.memory.timeline.coarsen(machine, machine.link, 1_772_431_200)
    assert ("Blue tiles." in await inside.sh("cat /memory/timeline/hourly/*"), model.requests) == (True, [])


async def test_the_app_browses_edits_reverts_and_downloads(server, ada):
    async def read(path):
        return await ada.get("/api/v1/memory/note", params={"path": path})

    def save(path, text, version=None):
        return "PUT", "/api/v1/memory/note", {"path": path, "text": text, "version": version}

    await ada.request(*save("entities/people/zoë.md", "# Zoë\nLikes [[Tea|it]] and [[gone]]."))
    await ada.request(*save("knowledge/facts/tea.md", "Green."))
    assert (await read("zoe"))["links"] == {"Tea": "knowledge/facts/tea.md", "gone": None}
    tea = await read("knowledge/facts/tea.md")
    assert tea["backlinks"] == [{"path": "entities/people/zoë.md", "title": "Zoë"}]
    await ada.request(*save(tea["path"], "Black.", tea["version"]))
    assert (await ada.refused(*save(tea["path"], "Stale.", tea["version"]))).status == 409
    for path in ("../escape.md", ".git/hooks/x.md", "/etc/x.md", "notes.txt"):
        assert "cannot be a note" in (await ada.refused(*save(path, "x"))).message
    assert (await ada.get("/api/v1/memory/folder"))["folders"] == {"entities": 1, "knowledge": 1}
    assert [hit["path"] for hit in await ada.get("/api/v1/memory/search?q=black")] == [tea["path"]]

    edit, added = await ada.get("/api/v1/memory/history", params={"path": tea["path"]})
    assert edit["author"] == "ada"
    assert "+Black." in (await ada.get(f"/api/v1/memory/history/{edit['commit']}"))["text"]
    assert (await ada.refused("POST", "/api/v1/memory/revert", {"commit": added["commit"]})).status == 409
    await ada.post("/api/v1/memory/revert", {"commit": edit["commit"]})
    assert (await read("tea"))["text"] == "Green."
    await ada.post("/api/v1/memory/revert", {"commit": edit["commit"], "path": tea["path"]})

    link = await ada.post("/api/v1/memory/downloads")
    assert (
        zipfile.ZipFile(io.BytesIO(await server.anonymous.get(link["url"]))).read(f"memory/{tea['path']}") == b"Black."
    )
    assert (await server.anonymous.refused("GET", link["url"])).status == 401
    assert (await (await server.user("bob")).refused("GET", "/api/v1/memory/note?path=tea")).status == 404


async def test_mail_is_filed_once_under_its_thread(server, inside, tmp_path):
    for message in ("<1@mail.test>", "<2@mail.test>", "<1@mail.test>"):
        await server.parts.memory.file_mail(
            inside.user.id, Mail("<1@mail.test>", message, "Tiles", 0, f"Text {message}")
        )
    (thread,) = (await saved_copy(server, inside.user, tmp_path / "saved") / "comms/email").iterdir()
    assert thread.read_text().count("Text <") == 2


async def test_observations_are_stored_once_expire_and_go_with_their_user(
    start_server, model, store_settings, monkeypatch
):
    server = await start_server(**model_settings(model), **store_settings, observation_days=7)
    ada, observations = await server.user(), server.parts.memory.observations
    objects = open_objects(server.parts.settings).under(f"users/{ada.id}")

    def stored():
        for entry in sorted(objects.entries("observations/")):
            objects.get(entry.key, data := io.BytesIO())
            yield from map(json.loads, gzip.decompress(data.getvalue()).splitlines())

    chat = await Chat.start(ada)
    for words in ("first", "second"):
        model.script(say("Heard."))
        await chat.turn(words)
        await asyncio.gather(observations.copy(), observations.copy())
    lines = list(stored())
    assert [line["seq"] for line in lines] == list(range(1, len(lines) + 1))
    assert [line["event"]["text"] for line in lines if line["event"]["type"] == "message"] == ["first", "second"]
    await observations.expire(time.time() + 5 * 86400)
    assert list(stored()) == lines
    await observations.expire(time.time() + 9 * 86400)
    assert list(stored()) == []

    model.script(say("Heard."))
    await chat.turn("third")
    await saved_with(Inside(server, ada), "third")
    with monkeypatch.context() as patch:
        patch.setattr("roost_server.memory.observations.DAILY_BYTES", 1)
        await observations.copy()
    assert list(stored()) == []
    await observations.copy()
    assert {entry.key.partition("/")[0] for entry in objects.entries()} == {"memory", "observations"}
    await server.parts.remove_user(ada.id)
    assert objects.entries() == []


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
async def test_locks_that_a_killed_machine_left_do_not_stop_saving(server, inside, tmp_path, lock):
    await inside.sh(f"memory sync; touch /memory/.git/{lock}; echo after > /memory/a.md; memory save")
    assert "after" in git(await saved_copy(server, inside.user, tmp_path / "saved"), "show", "HEAD:a.md")


async def test_a_rolled_back_machine_has_what_was_remembered_since(inside, ada):
    await inside.sh("echo early > /memory/a.md; memory save")
    await ada.post("/api/v1/machine/checkpoints", {"name": "early"})
    await inside.sh("echo late > /memory/a.md; memory save")
    await ada.post("/api/v1/machine/checkpoints/early/rollback")
    assert await inside.sh("cat /memory/a.md") == "late\n"
