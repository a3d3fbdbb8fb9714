"""A user creates, forks and removes hosted machines, on real sandboxes."""

import asyncio
import json

import pytest

from roost_server.backup.restore import restore
from roost_server.machines import making, storage
from roost_server.machines.states import State
from roost_server.sections import load_settings
from roost_vm.errors import RoostError
from tests.support.clients.backups import back_up
from tests.support.clients.chat import model_settings
from tests.support.clients.machines import create, fork, sh
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e
HOSTED, FORK, CHECKPOINTS = "/api/v1/hosted-machines", "/api/v1/machine/fork", "/api/v1/machine/checkpoints"


@pytest.fixture
async def main(server, ada):
    return await server.parts.machines.of(ada.id)


async def names(user):
    return [each["name"] for each in await user.get("/api/v1/machines")]


def folders(server):
    return {each.name for each in (server.state_dir / "machines").glob("*")}


async def test_a_fork_has_the_files_of_a_machine_or_a_checkpoint_and_then_goes_its_own_way(server, ada, main):
    pid = (await sh(main, "echo one > file; sleep 100 >&- 2>&- & echo $!")).strip()
    await ada.post(CHECKPOINTS, {"name": "early"})
    await sh(main, "echo two > file")
    late = await fork(server, ada, "late")
    early = await fork(server, ada, "early", checkpoint="early")
    await ada.delete(f"{CHECKPOINTS}/early")

    assert await sh(late, "cat file; echo three > file") == "two\n"
    assert await sh(main, f"kill -0 {pid} && cat file") == "two\n"
    assert await sh(early, "cat file") == "one\n"
    assert await ada.get(f"{CHECKPOINTS}?machine=late") == []
    grandchild = await fork(server, ada, "third", source="late")
    await ada.delete("/api/v1/machines/late")
    assert await sh(grandchild, "cat file") == "three\n"
    assert await names(ada) == ["main", "early", "third"]
    assert folders(server) == {main.id, early.id, grandchild.id}


async def test_the_quota_and_the_names_hold_against_requests_at_once(start_server):
    server = await start_server(max_machines=3)
    ada, root = await server.user(), await server.user("root", admin=True)
    await ada.post("/api/v1/machines", {"name": "laptop"})
    tries = [ada.post(path, {"name": name}) for path in (FORK, HOSTED) for name in ("a", "b", "c")]
    made = [each["name"] for each in await asyncio.gather(*tries, return_exceptions=True) if isinstance(each, dict)]
    assert len(set(made)) == len(made) == 2
    refusal = await ada.refused("POST", HOSTED, {"name": "more"})
    assert (refusal.status, "limit of 3 hosted machines" in str(refusal)) == (429, True)

    await root.patch("/api/v1/admin/machines/ada", {"max_machines": 4, "vcpus": 1})
    await root.patch(f"/api/v1/admin/machines/ada?machine={made[0]}", {"vcpus": 3})
    await ada.post(HOSTED, {"name": "more"})
    sizes = {each["name"]: each["resources"]["vcpus"] for each in await ada.get("/api/v1/machines") if each["hosted"]}
    assert sizes == {"main": 1, made[0]: 3, made[1]: 1, "more": 1}


REFUSALS = [
    ("POST", HOSTED, {"name": " main "}, 400, "already have"),
    ("POST", HOSTED, {"name": "a\nb"}, 400, "one line"),
    ("POST", HOSTED, {"name": "x", "driver": "sandbx"}, 400, "nearest one is sandbox"),
    ("POST", HOSTED, {"name": "x", "driver": "dial-out"}, 400, "no driver"),
    ("POST", HOSTED, {"name": "x", "driver": "qemu"}, 403, "Only an admin"),
    ("POST", HOSTED, {"name": "x", "profile": "none"}, 404, "no such profile"),
    ("POST", HOSTED, {"name": "x", "profile": "desktop"}, 409, "has no profile"),
    ("POST", FORK, {"name": "x", "checkpoint": "none"}, 404, "no checkpoint"),
    ("POST", f"{FORK}?machine=laptop", {"name": "x"}, 409, "cannot be forked"),
    ("DELETE", "/api/v1/machines/main", None, 409, "primary machine"),
]


async def test_what_cannot_be_done_is_refused_with_the_reason(ada):
    await ada.post("/api/v1/machines", {"name": "laptop"})
    for method, path, body, status, words in REFUSALS:
        refusal = await ada.refused(method, path, body)
        assert (refusal.status, words in str(refusal)) == (status, True), refusal
    assert await names(ada) == ["main", "laptop"]


async def test_a_user_who_was_put_in_a_vm_cannot_make_a_sandbox(server, ada, main):
    await main.record.save(driver="qemu")
    assert (await ada.refused("POST", HOSTED, {"name": "x", "driver": "sandbox"})).status == 403
    assert (await ada.get(f"{HOSTED}/offer"))["drivers"] == ["qemu"]


async def test_a_fork_that_fails_or_is_cut_off_leaves_nothing(server, ada, main, monkeypatch):
    async def full(source, checkpoint, target, driver):
        (target.folder / "half").touch()
        assert await names(ada) == ["main"]
        raise RoostError("No space left on device.")

    monkeypatch.setattr(making, "copy_disk", full)
    assert "No space" in str(await ada.refused("POST", FORK, {"name": "x"}))
    assert folders(server) == set()

    with monkeypatch.context() as dying:  # The server gets no further than this.
        dying.setattr(storage, "remove", lambda _: full(None, None, main.record, None))
        await ada.refused("POST", FORK, {"name": "x"})
    assert len(folders(server)) == 1
    await server.restart()
    assert folders(server) == set()
    await ada.post(HOSTED, {"name": "x"})


@pytest.mark.slow
async def test_a_fork_has_no_token_or_link_of_its_source_and_its_services_wait(start_server, model):
    server = await start_server(**model_settings(model))
    ada = await server.user()
    main = await server.parts.machines.of(ada.id)
    await ada.patch("/api/v1/variables", {"set": {"WHO": "ada"}})
    await ada.post("/api/v1/terminals", {"name": "shown"})
    await ada.post("/api/v1/terminals/shown/shares")
    await ada.post("/api/v1/preview-shares", {"port": 8000})
    await ada.post("/api/v1/services", {"name": "bot", "command": "echo ran >> runs; exec sleep 1d"})
    token = await sh(main, 'echo "$ANTHROPIC_API_KEY" | tee token')
    other = await fork(server, ada, "other")

    assert await sh(other, 'echo "$ANTHROPIC_API_KEY"') != token
    model.fallback = say("Heard.")
    body = json.dumps({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]})
    ask = f"curl -so /dev/null -w '%{{http_code}}' https://api.anthropic.com/v1/messages --json '{body}' -H "
    assert await sh(other, f'{ask} "x-api-key: $(cat token)"') == "401"
    assert await sh(other, f'{ask} "x-api-key: $ANTHROPIC_API_KEY"') == "200"
    assert await ada.get("/api/v1/preview-shares?machine=other") == []
    assert other.id not in json.dumps(await ada.get("/api/v1/terminal-shares"))
    assert await sh(other, "echo $WHO; cat runs") == "ada\nran\n"
    assert [each["state"] for each in await ada.get("/api/v1/services?machine=other")] == ["stopped"]
    assert (await ada.post("/api/v1/services/bot/start?machine=other"))["state"] == "running"

    await ada.post("/api/v1/preview-shares?machine=other", {"port": 8001})
    await ada.delete("/api/v1/machines/other")
    assert [each["port"] for each in await ada.get("/api/v1/preview-shares")] == [8000]

    async def token_is_gone():
        return f"token/{other.id}" not in await server.parts.egress.sealed.of(ada.id)

    await eventually(token_is_gone)


@pytest.mark.slow
async def test_a_backup_a_restart_a_suspension_and_a_removal_cover_every_machine(start_server, tmp_path):
    server = await start_server()
    ada = await server.user()
    both = [await server.parts.machines.of(ada.id), await create(server, ada, "second")]
    for machine in both:
        await sh(machine, f"echo {machine.id} > file")
    await ada.post(f"{CHECKPOINTS}?machine=second", {"name": "kept"})
    await back_up(server, tmp_path / "backup")
    await restore(load_settings({"ROOST_STATE_DIR": str(tmp_path / "new")}), tmp_path / "backup")
    restored = await start_server(state_dir=tmp_path / "new")
    for machine in both:
        assert await sh(await restored.parts.machines.of(ada.id, machine.id), "cat file") == f"{machine.id}\n"
    assert len(await (await restored.user()).get(f"{CHECKPOINTS}?machine=second")) == 1

    pid = (await sh(both[1], "sleep 100 >&- 2>&- & echo $!")).strip()
    await server.restart()
    both = await server.parts.machines.all_of(ada.id)
    await asyncio.gather(sh(both[0], "true"), sh(both[1], f"kill -0 {pid}"))
    await server.parts.suspend_user(ada.id)
    assert [machine.state for machine in both] == [State.ASLEEP] * 2
    with pytest.raises(RoostError, match="suspended"):
        await both[1].wake("a test")
    await server.parts.remove_user(ada.id)
    assert folders(server) == set()


async def test_a_removal_waits_for_a_backup_of_the_machine(server, ada):
    machines, second = server.parts.machines, await create(server, ada, "second")
    with machines.reading(second) as is_there:
        removal = asyncio.create_task(machines.remove(second))
        assert await names(ada) == ["main", "second"]
        with machines.reading(second) as still_there:
            assert (is_there, still_there, removal.done()) == (True, False, False)
    await removal
    assert await names(ada) == ["main"]


@pytest.mark.slow
async def test_the_commands_take_the_machines_name(server, ada, openssh):
    async def roost(*args, status=0):
        done = await server.cli(*args, user=ada)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    on = ("--machine", "café")
    assert "--machine 'café'" in await roost("machine", "create", "café")
    await roost("exec", *on, "--", "sh", "-c", "echo one > file")
    await roost("checkpoint", "take", "c", *on)
    await roost("reset", "--yes", *on)
    await roost("machine", "fork", "copy", *on, "--checkpoint", "c")
    assert (await openssh.run("ssh", "ada@copy@roost", "cat file")).stdout == b"one\n"
    assert "no such machine" in (await openssh.run("ssh", "ada@nothing@roost", "true", status=255)).stderr
    assert "ada@copy@" in (await ada.get("/api/v1/ssh?machine=copy"))["command"]
    await roost("checkpoint", "rollback", "c", "--yes", *on)
    assert await roost("exec", *on, "--", "cat", "file") == "one\n"
    assert (await roost("machine", "list")).splitlines()[-1].split()[::4] == ["copy", "café"]
    assert "Add --yes" in await roost("machine", "remove", "café", status=1)
    await roost("machine", "remove", "café", "--yes")
    assert [(each["name"], each["state"]) for each in await ada.get("/api/v1/machines")] == [
        ("main", "off"),
        ("copy", "awake"),
    ]
