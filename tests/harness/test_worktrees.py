"""Making and removing a task agent's worktree with real git, outside any machine."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from roost_harness.toolbox import worktrees
from roost_harness.toolbox.tool import CallContext
from roost_harness.workspace.hooks import Hooks
from roost_harness.workspace.local import LocalWorkspace
from roost_vm.link.messages.agent import Assignment
from roost_vm.tasks import Tasks

SOURCE = "~/my code/app"
START = """
git config --global user.name Ada; git config --global user.email ada@example.com
mkdir -p 'my code/app/src'; cd 'my code/app'; git init -qb main
echo one > src/a; echo gone > b; printf 'dist\n__pycache__\n' > .gitignore; git add .; git commit -qm Start
"""


class Home:
    def __init__(self, path, tasks):
        self.path, self.app = path, path / SOURCE[2:]
        self.environment = {"HOME": str(path), "PATH": os.defpath, "GIT_CEILING_DIRECTORIES": str(path.parent)}
        self.workspace = LocalWorkspace(self.environment, Hooks(), tasks)
        self.keys = itertools.count()

    def sh(self, script, folder=None):
        command = ["bash", "-ec", script]
        return subprocess.check_output(command, cwd=folder or self.app, env=self.environment, text=True)

    def call(self):
        async def show(_):
            pass

        assignment = Assignment("main", "key", "main", "model", SOURCE)
        return CallContext(assignment, self.workspace, SimpleNamespace(show=show), str(next(self.keys)), "call")


@pytest.fixture
async def home(tmp_path):
    async with Tasks() as tasks:
        home = Home(tmp_path, tasks)
        home.sh(START, tmp_path)
        yield home


async def test_it_starts_with_what_is_uncommitted_and_leaves_no_trace_if_untouched(home):
    home.sh("echo two >> src/a; git add src/a; rm b; echo new > 'é c'; mkdir dist; touch dist/big")
    home.sh("echo 'touch ~/hooked' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout")
    before = home.sh("git status -sb; git branch; git worktree list")
    worktree = await worktrees.make(home.call(), f"{SOURCE}/src")
    assert worktree.directory == f"{home.app}-task-{worktree.name}/src"
    status = f'## roost/task-{worktree.name}\n D b\n M src/a\n?? "\\303\\251 c"\n'
    assert home.sh("git status -sb --ignored", worktree.root) == status
    home.sh("mkdir __pycache__; touch __pycache__/a.pyc", worktree.directory)
    assert await worktrees.tidy(home.call(), worktree) == (
        "The task's worktree is removed. The task changed no file that git sees."
    )
    assert home.sh("git status -sb; git branch; git worktree list") == before
    assert ([each.name for each in home.app.parent.iterdir()], (home.path / "hooked").exists()) == (["app"], False)


async def test_commits_outlive_it_and_it_comes_back_on_their_branch(home):
    worktree = await worktrees.make(home.call(), SOURCE)
    home.sh("git switch -qc mend; echo mended > src/a; git commit -qam Mend", worktree.root)
    assert "the branch mend, which is kept" in await worktrees.tidy(home.call(), worktree)
    assert (Path(worktree.root).exists(), home.sh("git branch")) == (False, "* main\n  mend\n")
    for _ in range(2):
        await worktrees.make_again(home.call(), worktree)
        assert home.sh("git status -sb; cat src/a", worktree.root) == "## mend\nmended\n"
        await worktrees.tidy(home.call(), worktree)
        home.sh("git show-ref --verify refs/heads/mend")


async def test_the_command_in_the_report_brings_back_only_the_tasks_own_changes(home):
    home.sh("echo mine >> src/a")
    worktree = await worktrees.make(home.call(), SOURCE)
    home.sh(r"echo theirs >> src/a; git commit -qam More; printf '\0\377' > new.bin", worktree.root)
    report = await worktrees.tidy(home.call(), worktree)
    home.sh(re.search(r"`(git diff.*?)`", report)[1])
    assert (home.sh("cat src/a"), (home.app / "new.bin").read_bytes()) == ("one\nmine\ntheirs\n", b"\0\xff")
    assert Path(worktree.root, "new.bin").exists()


@pytest.mark.parametrize(
    ("work", "why"),
    [
        ("echo more >> src/a", "uncommitted"),
        ("mkdir dist; touch dist/report.pdf", "git ignores"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (
                ("git config status.showUntrackedFiles no; touch notes", "uncommitted"),
                ("echo staged > b; git add b; echo gone > b", "uncommitted"),
                ("git switch -q --detach; git commit -qm Lone --allow-empty", "on no branch"),
                ("git update-index --assume-unchanged b; echo hidden > b", "overlook"),
                ("git init -q inner; touch inner/work", "another repository"),
                (
                    "mkdir m; git update-index --add --cacheinfo 160000,$(git rev-parse @),m"
                    "; git commit -qm M; touch m/x",
                    "submodule",
                ),
                ("git worktree lock .", "unfinished business"),
                ("rm .git", "could not be examined"),
            )
        ),
    ],
)
async def test_it_stays_while_it_holds_anything_that_is_nowhere_else(home, work, why):
    worktree = await worktrees.make(home.call(), SOURCE)
    home.sh(work, worktree.root)
    before = sorted(Path(worktree.root).rglob("*"))
    assert why in await worktrees.tidy(home.call(), worktree)
    assert sorted(Path(worktree.root).rglob("*")) == before


@pytest.mark.slow
async def test_it_stays_under_a_program_and_is_made_again_after_someone_deleted_it(home):
    worktree = await worktrees.make(home.call(), SOURCE)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=f"{worktree.root}/src"):
        assert "a program is running" in await worktrees.tidy(home.call(), worktree)
    shutil.rmtree(worktree.root)
    await worktrees.make_again(home.call(), worktree)
    assert home.sh("git status -sb", worktree.root) == f"## roost/task-{worktree.name}\n"


@pytest.mark.slow
async def test_there_is_none_without_a_project_and_none_inside_another_repository(home):
    home.sh("mkdir plain 'my code/app/dist'; git init -q empty", home.path)
    for folder in ("~/plain", "~/missing", "~/empty", f"{SOURCE}/dist"):
        assert await worktrees.make(home.call(), folder) is None
    home.sh("git init -q; git commit -qm Dotfiles --allow-empty", home.path)
    assert await worktrees.make(home.call(), "~/plain") is None
    assert Path((await worktrees.make(home.call(), SOURCE)).root).parent == home.path / "worktrees"
