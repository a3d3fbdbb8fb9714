"""Surveying a fork's home folder and merging it, on two real folders with real git."""

import io
import subprocess

import pytest

from roost_harness.forks import baseline, merging, parcel
from roost_harness.forks.survey import survey
from roost_vm.errors import RoostError

START = """
git init -qb main app; cd app; seq 20 > lines; echo old > gone; mkdir sub; echo x > sub/x; echo '*.env' > .gitignore
git add .; git commit -qm start; echo dirty >> sub/x; echo draft > untracked; cd ..
mkdir notes; echo note > notes/a; echo note > notes/b
"""


class Homes:
    def __init__(self, folder, start=START):
        self.folder, self.source, self.fork = folder, folder / "source", folder / "fork"
        self.source.mkdir()
        self.sh(self.source, start)
        self.sh(folder, "cp -a source fork")
        baseline.record(self.fork, "id")
        self.sh(self.fork, f"until touch .cache && [ .cache -nt {baseline.FOLDER}/id ]; do :; done")

    def sh(self, home, script):
        identity = 'git() { command git -c user.name=t -c user.email=t@roost.invalid "$@"; }'
        done = subprocess.run(["bash", "-ec", f"{identity}\n{script}"], cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def survey(self):
        return survey(self.fork, baseline.load(self.fork, "id"))

    def merge(self, keep_both=False, cut=None):
        parcel.write(self.fork, self.survey(), packed := io.BytesIO())
        parts = self.folder / f"parts{len(list(self.folder.iterdir()))}"
        parts.mkdir()
        work = parcel.read(io.BytesIO(packed.getvalue()[:cut]), parts)
        return merging.merge(self.source, work, parts, "fork-1", keep_both)

    def files(self, home):
        listing = "find * -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort"
        return self.sh(home, f"{listing} | cat -v")


@pytest.fixture
def homes(tmp_path):
    return Homes(tmp_path)


@pytest.mark.parametrize(
    "work",
    [
        "cd app; echo more >> lines; rm gone untracked; git checkout -q sub/x; echo new > 'né w'; chmod +x lines",
        "cd app; rm -r sub gone; echo file > sub; mkdir gone; echo in > gone/in; ln -s lines link",
        "cd app; mv sub moved; ln -s moved sub; echo untracked >> .gitignore",
        "rm -r notes; echo file > notes; mkdir -p new/empty; printf x > new/$'\\xff\\n'; ln -s /etc link",
        "rm notes/a; mv notes/b notes/c; git clone -q app copy; git -C copy gc -q",
    ],
)
def test_an_untouched_source_ends_up_with_the_forks_files(homes, work):
    assert homes.survey().view().change_count == 0
    homes.sh(homes.fork, work)
    for _ in range(2):
        outcome = homes.merge()
        assert (outcome.merged, outcome.conflicts) == (True, [])
        assert homes.files(homes.source) == homes.files(homes.fork)
    homes.sh(homes.source, "for each in */.git; do git --git-dir=$each fsck; done")


def test_the_survey_names_what_a_merge_brings_and_what_it_leaves(homes):
    before = homes.survey().view()
    assert before.left_out == []
    homes.sh(homes.fork, "echo x >> .bashrc; mkdir -p new/deep; touch new/deep/a app/lines; rm notes/a")
    homes.sh(
        homes.fork, "cd app; echo key > my.env; git init -q inner; touch inner/f; git rm -q gone; git commit -qm go"
    )
    homes.sh(homes.fork, "cd app; git tag v1; git update-index --assume-unchanged sub/x; echo unseen >> sub/x")
    work = homes.survey().view()
    assert {(each.path, each.kind) for each in work.changes} >= {
        ("app/gone", "deleted"),
        ("new/", "added"),
        ("notes/a", "deleted"),
    }
    assert not {"app/lines", "new/deep/a"} & {each.path for each in work.changes}
    assert work.left_out == [".bashrc", "app/.git (a stash or a tag)", "app/inner/", "app/my.env", "app/sub/x"]
    assert (work.commits, work.version != before.version) == (1, True)


def test_commits_move_a_branch_that_stood_still_and_otherwise_get_their_own(homes):
    homes.sh(homes.fork, "cd app; sed -i 1s/1/one/ lines; git commit -qm first lines; git branch spare; echo w > wip")
    assert len(homes.merge().notes) == 2
    state = "cd app; git log --format=%s; git status --short; git branch"
    assert homes.sh(homes.source, state) == homes.sh(homes.fork, state)

    homes.sh(homes.source, "cd app; sed -i 20s/20/twenty/ lines; git commit -qm mine lines")
    homes.sh(homes.fork, "cd app; sed -i 10s/10/ten/ lines; git commit -qm second lines")
    assert homes.merge().notes == ["In ~/app, the branch fork-1/main has the fork's commits."]
    assert homes.sh(homes.source, "cd app; grep [a-z] lines") == "one\nten\ntwenty\n"
    assert (
        homes.sh(homes.source, "cd app; git log -1 --format=%s; git log -1 --format=%s fork-1/main") == "mine\nsecond\n"
    )


@pytest.mark.parametrize(("place", "how"), [("app-task", "-b task"), ("app/.trees/task", "--detach")])
def test_a_worktree_made_in_the_fork_is_one_of_the_sources_repository(homes, place, how):
    homes.sh(
        homes.fork, f"git -C app worktree add -q {how} $PWD/{place}; cd {place}; git rm -q gone; git commit -qm go"
    )
    homes.sh(homes.fork, f"cd {place}; echo more >> lines; rm sub/x; echo new > new; echo key > my.env")
    work = homes.survey().view()
    assert ([each.path for each in work.changes], work.commits, work.left_out) == ([f"{place}/"], 1, [])
    state = f"cd {place}; git status --short --branch --ignored; git log --format=%s; git diff; cat new my.env"
    wanted = homes.sh(homes.fork, state)
    assert f"~/{place} is a worktree of ~/app" in homes.merge().notes[-1]
    assert homes.merge().notes == []
    homes.sh(homes.folder, "rm -rf fork parts*; git -C source/app gc -q --prune=now; git -C source/app worktree prune")
    assert homes.sh(homes.source, state) == wanted
    assert f"{homes.source / place} " in homes.sh(homes.source, "git -C app worktree list")


def test_a_worktree_takes_no_branch_that_moved_here_and_needs_its_repository(homes):
    homes.sh(homes.fork, "git -C app worktree add -q --detach ../task")
    homes.sh(homes.source, "mv app away")
    with pytest.raises(RoostError, match="~/task is a worktree of ~/app, which is gone"):
        homes.merge()
    assert not (homes.source / "task").exists()
    homes.sh(homes.fork, "git -C task switch -qc task")
    homes.sh(homes.source, "mv away app; cd app; git switch -qc task; git commit -qam mine")
    assert homes.merge().notes[-1] == "~/task is a worktree of ~/app, on the branch fork-1/task."
    assert homes.sh(homes.source, "git -C task status --short; git -C app log -1 --format=%s task") == "mine\n"


def test_conflicts_change_nothing_until_both_sides_are_wanted(homes):
    homes.sh(homes.source, "sed -i 1s/1/mine/ app/lines; echo mine | tee notes/a notes/b app/gone > notes/new")
    homes.sh(homes.fork, "sed -i 1s/1/theirs/ app/lines; rm -r notes/b app/gone; echo theirs | tee notes/a > clean")
    before = homes.files(homes.source)
    outcome = homes.merge()
    assert (outcome.merged, outcome.conflicts) == (False, ["app/gone", "app/lines", "notes/a", "notes/b"])
    assert homes.files(homes.source) == before

    assert homes.merge(keep_both=True).merged
    assert (
        homes.sh(homes.source, "head -5 app/lines") == "<<<<<<< this machine\nmine\n=======\ntheirs\n>>>>>>> fork-1\n"
    )
    kept = homes.sh(homes.source, "cat notes/a notes/a.fork-1 notes/b notes/new app/gone clean")
    assert kept.split() == ["mine", "theirs", "mine", "mine", "mine", "theirs"]


def test_submodules_and_converted_line_ends_are_merged(tmp_path):
    inner = "git init -q lib; cd lib; echo '* text eol=crlf' > .gitattributes; printf 'a\\r\\n' > f"
    homes = Homes(tmp_path, f"git init -q app; cd app; {inner}; git add .; git commit -qm lib")
    homes.sh(homes.fork, "printf 'b\\r\\n' >> app/lib/f")
    assert homes.merge().merged
    assert (homes.source / "app/lib/f").read_bytes() == b"a\r\nb\r\n"


def test_a_cut_parcel_a_blocked_folder_and_a_lost_record_are_errors_that_change_nothing(homes):
    homes.sh(homes.fork, "echo new > first; echo new > notes/new")
    with pytest.raises(RoostError, match="did not arrive whole"):
        homes.merge(cut=2048)
    homes.sh(homes.source, "mv notes elsewhere; ln -s elsewhere notes")
    with pytest.raises(RoostError, match="~/notes is a folder in the fork"):
        homes.merge(keep_both=True)
    assert not (homes.source / "first").exists()
    homes.sh(homes.fork, "rm -rf app")
    assert homes.survey().view().left_out == ["app/"]
    with pytest.raises(RoostError, match="no record"):
        baseline.load(homes.fork, "another")
