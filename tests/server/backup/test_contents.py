"""What a backup leaves out, how it is encrypted, and what it shows while it is written."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from roost_server.backup.restore import restore
from roost_server.control import Backup, control_link
from roost_server.sections import load_settings
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.backups import back_up
from tests.support.common.server import run_cli
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


def age_key(file):
    subprocess.run(["age-keygen", "-o", file], check=True, capture_output=True)
    return subprocess.run(["age-keygen", "-y", file], check=True, capture_output=True, text=True).stdout.strip()


async def test_no_backup_contains_another(server, ada, tmp_path):
    state, recipient = server.parts.settings.state_dir, age_key(tmp_path / "key")
    (state / "kept").mkdir()
    shutil.copy(Path(__file__).with_name("format-1.backup"), state / "from-last-year")
    (state / "kept/.cut.partial").write_bytes(b"what a killed server left")
    with zipfile.ZipFile(state / "kept/extension.zip", "w") as other:
        other.writestr("manifest.json", '{"name": "not a backup"}')
    subprocess.run(["age", "-r", recipient, "-o", state / "kept/notes.age"], input=b"not a backup", check=True)
    await back_up(server, state / "one.backup")
    await back_up(server, state / "kept/two", recipient)
    await back_up(server, tmp_path / "outside", recipient)
    (tmp_path / "outside").rename(state / "moved-in")
    await back_up(server, state / "kept/three.zip")

    new = tmp_path / "new"
    (new / "kept").mkdir(parents=True)
    file = Path(shutil.copy(state / "kept/three.zip", new / "kept/restored-from"))
    await restore(load_settings({"ROOST_STATE_DIR": str(new)}), file)
    assert sorted(os.listdir(new / "kept")) == ["extension.zip", "notes.age", "restored-from"]
    assert not {"from-last-year", "one.backup", "moved-in"} & set(os.listdir(new))


async def test_a_backup_never_replaces_the_servers_own_files(server, ada):
    state = server.parts.settings.state_dir
    key = (state / "master.key").read_bytes()
    (state / "machines").mkdir(exist_ok=True)
    for name in ("master.key", "machines/backup"):
        with pytest.raises(RoostError, match="Choose another"):
            await back_up(server, state / name)
    assert (state / "master.key").read_bytes() == key
    for _ in range(2):
        await back_up(server, state / "nightly")


async def test_an_encrypted_backup_opens_only_with_a_recipients_key(start_server, server, ada, tmp_path):
    file, state = tmp_path / "backup", tmp_path / "new"
    recipient, _ = age_key(tmp_path / "key"), age_key(tmp_path / "stranger")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "ssh"], check=True)
    made = await server.cli("backup", file, "--recipient", recipient, "--recipient", (tmp_path / "ssh.pub").read_text())
    assert "encrypted" in made.stdout, made.stderr
    assert "database" in made.stderr
    assert b"manifest" not in file.read_bytes()
    subprocess.run(["age", "-d", "-i", tmp_path / "key", "-o", tmp_path / "plain", file], check=True)
    assert zipfile.ZipFile(tmp_path / "plain").testzip() is None

    secret = (tmp_path / "key").read_text().split()[-1]
    for wrong in ("age1typo", "", secret):
        with pytest.raises(RoostError, match="not an age recipient") as refusal:
            await back_up(server, tmp_path / "never", wrong)
        assert secret not in str(refusal.value)
    assert not list(tmp_path.glob("*never*"))

    settings = load_settings({"ROOST_STATE_DIR": str(state)})
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-1])
    for source, key, message in (
        (file, None, "--identity"),
        (file, tmp_path / "stranger", "could not be decrypted"),
        (file, tmp_path / "ssh.pub", "no private key"),
        (tmp_path / "cut", tmp_path / "key", "could not be decrypted"),
    ):
        with pytest.raises(RoostError, match=message):
            await restore(settings, source, key)
    await restore(load_settings({"ROOST_STATE_DIR": str(tmp_path / "by-ssh")}), file, tmp_path / "ssh")
    environment = server.environment() | {"ROOST_STATE_DIR": str(state)}
    restored = await run_cli("restore", file, "--identity", tmp_path / "key", env=environment)
    assert restored.returncode == 0, restored.stderr
    second = await start_server(state_dir=state)
    assert (await Api(second.session, second.url, ada.token).get("/api/v1/me"))["id"] == ada.id


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_backup_that_nobody_waits_for_ends_and_leaves_nothing(server, ada, tmp_path, encrypted):
    state, folder = server.parts.settings.state_dir, tmp_path / "backups"
    folder.mkdir()
    (state / "large").write_bytes(os.urandom(1 << 20) * 100)
    request = Backup(str(folder / "backup"), [age_key(tmp_path / "key")] * encrypted)
    async with control_link(state) as link:
        with link.open(request) as stream:
            assert (await stream.receive(dict))["total_bytes"] >= 100 << 20
    await eventually(lambda: not (state / "backup.partial").exists())
    assert os.listdir(folder) == []
