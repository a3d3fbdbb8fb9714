"""Notes are saved, or the user is told, whatever was done to /memory and whatever is about to happen to its disk."""

import pytest

from roost_server.machines.states import State
from roost_vm.errors import UnavailableError
from tests.support.clients.egress import Inside
from tests.support.clients.memory import saved_copy

pytestmark = pytest.mark.e2e
STATUS, MACHINE = "/api/v1/memory", "/api/v1/machine"
AFRESH = """
export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=someone
find /memory -mindepth 1 -delete; memory sync; cd /memory
commit() { git add -A; git -c core.hooksPath=/dev/null commit -qm "By hand"; }
diverge() { git checkout -qb side; echo kept > $1; commit; git checkout -q main; echo other > $1; commit; }
"""
STATES = {
    "nested": "git init -q nested; cd nested; echo kept > a.md; commit",
    "unborn": "git init -q unborn; echo kept > unborn/a.md",
    "gitlink": "git init -q gitlink; (cd gitlink; echo kept > a.md; commit); commit",
    "branch": "git checkout -qb side; echo kept > branch.md; commit",
    "detached": "git checkout -q HEAD~1; echo kept > detached.md",
    "orphan": "git switch -q --orphan side; echo kept > orphan.md",
    "merge": "diverge merge.md; git merge side || true",
    "rebase": "diverge rebase.md; git checkout -q side; git rebase main || git update-ref -d refs/heads/side",
    "pick": "diverge pick.md; git cherry-pick side || git branch -D side",
    "ignored": "echo '/ignored*' > .gitignore; echo kept > ignored.md; echo token > ignored.env",
    "assumed": "echo old > assumed.md; commit; git update-index --assume-unchanged assumed.md; echo kept > assumed.md",
    "origin": "git init -q --bare ~/other; git remote set-url origin ~/other; echo kept > origin.md",
    "anew": "rm -rf .git; git init -q -b master; echo kept > anew.md; commit",
}


@pytest.fixture(autouse=True)
def _no_retry(monkeypatch):
    """A failed save is tried again in the background, where it would meet these tests' own git in /memory."""
    monkeypatch.setattr("roost_server.memory.saving.RETRY_SECONDS", (3600,))


@pytest.mark.slow
async def test_notes_are_saved_in_any_state_of_git(server, inside, tmp_path):
    complaints = {}
    for name, script in STATES.items():
        await inside.sh(f"{AFRESH}\n{script}")
        if (saving := await inside.run("memory save && git -C /memory status --short --branch")).status:
            complaints[name] = saving.err
        elif "## main" not in saving.out:
            complaints[name] = saving.out
    saved = await saved_copy(server, inside.user, tmp_path / "saved")
    kept = {path.relative_to(saved).parts[0] for path in saved.rglob("*.md") if "kept" in path.read_text().split()}
    assert ({name.removesuffix(".md") for name in kept}, complaints) == (set(STATES), {})
    assert not (saved / "ignored.env").exists()


async def test_what_git_has_set_aside_is_named(inside, ada):
    await inside.sh(f"{AFRESH}\ndiverge a.md; echo hidden > a.md; git stash -q")
    assert "the branch side" in (await inside.run("memory save")).err
    assert "git's stash" in (await ada.get(STATUS))["error"]
    await inside.sh("cd /memory; git branch -qD side; git stash pop -q; memory save")
    assert (await ada.get(STATUS))["error"] is None


async def test_a_file_over_the_limit_is_left_out_and_the_rest_is_saved(start_server, tmp_path):
    server = await start_server(memory_vault_mib=1)
    inside = Inside(server, await server.user())
    for name, then in (("loose", "true"), ("committed", "commit")):
        await inside.sh(f"{AFRESH}\nhead -c 2M /dev/urandom > big; echo kept > {name}.md; {then}")
        assert "big (too large for the limit of 1 MiB" in (await inside.run("memory save")).err
        assert "big" in (await inside.user.get(STATUS))["error"]
        saved = await saved_copy(server, inside.user, tmp_path / name)
        assert ((saved / f"{name}.md").exists(), (saved / "big").exists()) == (True, False)
    await inside.sh(f"{AFRESH}\nhead -c 2M /dev/urandom > big; commit; rm big; echo kept > deleted.md; memory save")
    assert (await inside.user.get(STATUS))["error"] is None
    assert (await saved_copy(server, inside.user, tmp_path / "end") / "deleted.md").exists()


async def test_a_reset_or_a_rollback_saves_first_or_asks(server, inside, ada, monkeypatch):
    def down(*_, **__):
        raise UnavailableError("S3 cannot be reached.")

    await inside.sh("memory sync")
    await ada.post(f"{MACHINE}/checkpoints", {"name": "early"})
    await inside.sh("echo precious > /memory/a.md")
    with monkeypatch.context() as patch:
        patch.setattr("roost_server.store.folder.write_private", down)
        for action in ("reset", "checkpoints/early/rollback"):
            refusal = await ada.refused("POST", f"{MACHINE}/{action}")
            assert refusal.status == 409
            assert "S3 cannot be reached" in refusal.message
        assert "--discard-memory" in (await server.cli("reset", "--yes", user=ada)).stderr
        await ada.post(f"{MACHINE}/sleep", {"cold": True})
    assert (await inside.machine()).state is State.OFF
    await ada.post(f"{MACHINE}/reset")
    assert await inside.sh("cat /memory/a.md; echo given up > /memory/a.md") == "precious\n"

    with monkeypatch.context() as patch:
        patch.setattr("roost_server.store.folder.write_private", down)
        assert (await server.cli("reset", "--yes", "--discard-memory", user=ada)).returncode == 0
    assert await inside.sh("cat /memory/a.md") == "precious\n"


async def test_a_note_that_a_program_writes_as_the_machine_turns_off_outlives_a_reset(inside, ada):
    program = 'trap "echo parting > /memory/a.md; exit" TERM; touch ~/ready; sleep 600 & wait'
    await inside.sh(
        f"memory sync; setsid sh -c '{program}' </dev/null >/dev/null 2>&1 &\n"
        "until test -e ~/ready; do sleep 0.05; done"
    )
    await ada.post(f"{MACHINE}/sleep", {"cold": True})
    await ada.post(f"{MACHINE}/reset")
    assert await inside.sh("cat /memory/a.md") == "parting\n"
