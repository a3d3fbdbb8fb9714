"""Really killing the machine or the gateway at each step of a push."""

import contextlib
import os
import signal
import sys

import pytest

from tests.support.clients.memory import git, saved_copy
from tests.support.common.leaks import processes_under

pytestmark = pytest.mark.slow

# A server that, once the file `armed` exists, kills its machines or itself on reaching the step that it names.
FAULTY = """
import os, pathlib, signal, sys
sys.path.insert(0, sys.argv.pop(1))
from roost_server.cli.main import main
from roost_server.memory import bundles, saving, verify
from roost_server.store import folder
from tests.support.common.leaks import processes_under

state = pathlib.Path(os.environ["ROOST_STATE_DIR"])
armed = state.with_name("armed")

def trap(owner, method, step, applies=lambda *_: True):
    real = getattr(owner, method)
    def trapped(*args, **options):
        if armed.exists() and armed.read_text().split()[1] == step and applies(*args):
            victim = armed.read_text().split()[0]
            armed.unlink()
            for pid in [os.getpid()] if victim == "gateway" else processes_under(state / "machines"):
                os.kill(pid, signal.SIGKILL)
        return real(*args, **options)
    setattr(owner, method, trapped)

folder_objects = folder._FolderObjects
bundles.MAX_CHANGES = 1  # So that each save after the first also makes a whole bundle.
trap(bundles.Bundles, "spool", "receiving")
trap(verify.Verifier, "verify", "verifying")
trap(folder_objects, "put", "storing", lambda _, key, *rest: key.endswith(".bundle"))
trap(folder_objects, "put", "adding", lambda _, key, *rest: "/changes/" in key)
trap(folder_objects, "clear", "clearing")
trap(folder_objects, "delete", "deleting", lambda _, key: key.endswith(".bundle"))
trap(folder_objects, "delete", "unlocking", lambda _, key: key.endswith(".lock"))
trap(saving.Saving, "_note_push", "answering")
main()
"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("victim", ["gateway", "machine"])
async def test_no_commit_reported_as_saved_is_lost(start_server_process, tmp_path, pytestconfig, victim):
    server = await start_server_process(command=[sys.executable, "-c", FAULTY, str(pytestconfig.rootpath)])
    owner, armed = await server.user(), server.state_dir.with_name("armed")

    async def save(name):
        return await server.cli("exec", "--", "sh", "-c", f"echo {name} > /memory/{name}.md; memory save", user=owner)

    for step in ("receiving", "verifying", "storing", "deleting", "clearing", "unlocking", "adding", "answering"):
        reported = await save(f"before-{step}")
        assert reported.returncode == 0, reported.stderr
        armed.write_text(f"{victim} {step}")
        assert (await save(f"during-{step}")).returncode != 0
        assert not armed.exists()
        if victim == "gateway":
            await server.process.wait()
            for pid in processes_under(server.state_dir / "machines"):  # Only the store may supply the commit.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            await server.start()
        saved = await saved_copy(server, owner, tmp_path / step)
        git(saved, "merge-base", "--is-ancestor", reported.stdout.split()[-1].rstrip("."), "HEAD")

    assert (await save("last")).returncode == 0
    assert len(list((await saved_copy(server, owner, tmp_path / "end")).glob("*-*.md"))) == 16
