"""A backup of a live server, restored on an empty one."""

import zipfile
from pathlib import Path

import pytest

from roost_server.backup.restore import restore
from roost_server.memory import timeline
from roost_server.sections import load_settings
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.clients.memory import saved_copy
from tests.support.common.server import run_cli
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize(
    "driver", ["sandbox", pytest.param("qemu", marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
async def test_users_devices_secrets_disks_and_memory_come_back(start_server, model, tmp_path, driver):
    server = await start_server(**model_settings(model), driver=driver)
    await server.parts.templates.look()  # Or the first turn competes with that build.
    ada, file = await server.user(), tmp_path / "my backup é.zip"
    await ada.put("/api/v1/model-key", {"key": model.key})
    model.script(say("Hello."), say("Still here."))
    chat = await Chat.start(ada)
    await chat.turn("Hi")
    inside = Inside(server, ada)
    await inside.sh("echo early > ~/a; sync")
    await ada.post("/api/v1/machine/checkpoints", {"name": "early"})
    await inside.sh(
        "echo late > ~/a; ln -s /etc/passwd ~/link; truncate -s 1G ~/sparse; echo fact > /memory/f.md; memory save\n"
        "setsid sleep 9999 </dev/null >/dev/null 2>&1 &"
    )

    made = await server.cli("backup", file)
    assert "with 1 disk." in made.stdout, made.stderr
    assert file.stat().st_mode & 0o077 == 0
    await inside.sh("grep -qs 999[9] /proc/*/cmdline")
    await server.stop()

    state = tmp_path / "elsewhere/state"
    restored = await run_cli("restore", file, env=server.environment() | {"ROOST_STATE_DIR": str(state)})
    assert restored.returncode == 0, restored.stderr
    server = await start_server(state_dir=state, inference_url=model.url, driver=driver)
    ada = Api(server.session, server.url, ada.token, ada.id)
    assert (await saved_copy(server, ada, tmp_path / "vault") / "f.md").read_text() == "fact\n"
    assert (
        await Inside(server, ada).sh("cat ~/a; readlink ~/link; du -m ~/sparse | cut -f1") == "late\n/etc/passwd\n0\n"
    )
    assert await Chat(ada, chat.id).turn("Again") == "Still here."
    assert len(model.requests[-1].body["messages"]) == 3
    assert [each["name"] for each in await ada.get("/api/v1/machine/checkpoints")] == ["early"]


async def test_a_bad_backup_or_a_used_folder_is_refused_and_nothing_is_lost(server, ada, tmp_path):
    good, bad, state = tmp_path / "good", tmp_path / "bad", tmp_path / "state"
    assert "Cannot write" in (await server.cli("backup", tmp_path / "no/such/folder")).stderr
    await server.stop()
    assert (await server.cli("backup", good)).returncode == 0
    settings, data = load_settings({"ROOST_STATE_DIR": str(state)}), good.read_bytes()
    middle = len(data) // 2
    garbled = bytes(byte ^ 0xFF for byte in data[middle : middle + 64])  # One flipped bit may inflate to the same.
    for damaged in (b"", data[:middle], data[:middle] + garbled + data[middle + 64 :]):
        bad.write_bytes(damaged)
        with pytest.raises(RoostError, match="not a whole roost backup"):
            await restore(settings, bad)
    with zipfile.ZipFile(bad, "w") as archive:
        archive.writestr("manifest.json", '{"format": 99, "release": "9.0", "created_at": 0}')
    with pytest.raises(RoostError, match="Upgrade roost"):
        await restore(settings, bad)
    await restore(settings, good)
    with pytest.raises(RoostError, match="already has users"):
        await restore(settings, good)


async def test_boot_files_and_a_cache_in_the_state_folder_are_left_out(start_server, tmp_path, monkeypatch):
    old, file, new = tmp_path / "old/state", tmp_path / "backup", tmp_path / "restored"
    monkeypatch.setenv("ROOST_CACHE_DIR", str(old / "more/cache"))
    server = await start_server(state_dir=old)
    await server.user()
    left_out = ("boot-files/a.img", "more/cache/b.img", "spare-disks/e.img")
    for name in (*left_out, "profiles/boot-files/c.img", "profiles/cache/d.img"):
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).touch()
    assert (await server.cli("backup", file)).returncode == 0
    await restore(load_settings({"ROOST_STATE_DIR": str(new)}), file)
    assert sorted(path.name for path in new.rglob("*.img")) == ["c.img", "d.img"]


@pytest.mark.parametrize("sample", ["format-1.backup", "format-2.backup"])
async def test_what_each_release_stored_opens_whole(start_server, model, tmp_path, monkeypatch, sample):
    """Both have one throw-away master key, which signed this token. The second also has a change to memory."""
    token = (
        "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiJlZjQ2ZDU0ODU2NTM2Y2Q2IiwianRpIjoiMzg5Y2NmZ"
        "jY2YzkxMWMwOSIsImF1ZCI6InJvb3N0LWRldmljZS0xIn0.WpFEdjafTMjXEPnrp82eFdZGTcPjmd-ReecL9bS9Dqk"
    )
    monkeypatch.setattr(timeline, "AFTER_WAKE_SECONDS", 3600)  # A summary of the old turns would use up the script.
    state = tmp_path / "state"
    await restore(load_settings({"ROOST_STATE_DIR": str(state)}), Path(__file__).with_name(sample))
    server = await start_server(state_dir=state, **model_settings(model))
    ada = Api(server.session, server.url, token)
    ada.id = (await ada.get("/api/v1/me"))["id"]
    assert [secret["hosts"] for secret in await ada.get("/api/v1/secrets")] == [["api.test"]]
    memory = await saved_copy(server, ada, tmp_path / "memory")
    assert (memory / "fact.md").read_text() == "fact\n"
    assert (memory / "change.md").exists() == (sample != "format-1.backup")
    model.script(say("And from this one."))
    await Chat(ada, "first").turn("Again")
    assert "Hello from the first release." in str(model.requests[-1].body["messages"])
    await ada.post("/api/v1/machine/checkpoints/early/rollback")
    assert await Inside(server, ada).sh("cat ~/note") == "kept\n"
    await Inside(server, ada).sh("echo more >> /memory/fact.md; memory save")
    assert (await saved_copy(server, ada, tmp_path / "later") / "fact.md").read_text() == "fact\nmore\n"
