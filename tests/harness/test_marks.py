"""Marks of a folder's files, and going back to one, on real folders with real git."""

import os
import subprocess

import pytest

from roost_harness.marks import coverage, store
from roost_harness.marks.going_back import Marks
from roost_vm.errors import ConflictError, NotFoundError, TooLargeError
from roost_vm.link.messages.agent_marks import CompareFiles, MarkFiles, RestoreFiles


class Folder:
    def __init__(self, home, path):
        self.path, self.environment = path, {"HOME": str(home), "PATH": os.environ["PATH"]}
        path.mkdir(parents=True, exist_ok=True)

    def sh(self, script):
        script = f'git() {{ command git -c user.name=a -c user.email=a@a.test "$@"; }}; {script}'
        done = subprocess.run(["bash", "-ec", script], cwd=self.path, env=self.environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def state(self):
        return self.sh("find . -name .git -prune -o ! -type d -printf '%p %m %l\\n' -type f -exec md5sum {} + | sort")

    def perform(self, operation):
        return Marks().perform(operation, self.path, self.environment)

    def mark(self):
        return self.perform(MarkFiles("")).mark

    def go_back(self, mark, *spare):
        compared = self.perform(CompareFiles("", mark, list(spare), keep=True))
        self.perform(RestoreFiles("", mark, compared.version, list(spare)))
        return compared


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path, tmp_path / "work")


def actions(compared):
    return {step.path: step.action for step in compared.steps}


def test_every_kind_of_change_goes_back_byte_for_byte_and_comes_again_with_the_undo(folder):
    folder.sh(r"""git init -q; echo '* text=auto eol=lf ident' > .gitattributes; printf 'a\r\n$Id$\r\n' > dos
        echo 1 > private; chmod 600 private; echo 1 > run; chmod 755 run; ln -s dos link; mkdir tree; echo 1 > tree/leaf
        echo 1 > flat; echo 1 > $'caf\xe9 "x"\n'; printf '\0\1' > binary; git add dos run; git commit -qm one
        git init -q inner; echo 1 > inner/file""")
    before, mark = folder.state(), folder.mark()
    folder.sh(r"""echo b >> dos; echo 2 > private; chmod 644 run; rm link; echo 2 > link; rm -r tree; echo 2 > tree
        rm flat caf*; mkdir -p flat/deep new; echo 2 > flat/deep/x; (umask 77; echo 2 > new/x); printf '\0\2' > binary
        echo 2 > inner/file; git commit -qam two; git add new""")
    after, git_state = folder.state(), "git log --format=%H; md5sum .git/index; find .git -type f | sort"
    own = folder.sh(git_state)
    compared = folder.go_back(mark)
    assert (folder.state(), folder.sh(git_state)) == (before, own)
    assert not (folder.path / "new").exists()
    step = next(step for step in compared.steps if step.path == "private")
    assert (step.action, step.added, step.removed, step.patch[-6:]) == ("change", 1, 1, "-2\n+1\n")
    folder.go_back(compared.now)
    assert folder.state() == after


@pytest.mark.parametrize("start", ["git init -q", "true"], ids=["repository", "plain"])
def test_what_was_not_covered_is_never_deleted_and_what_is_ignored_now_is_never_lost(folder, monkeypatch, start):
    monkeypatch.setattr(coverage, "MAX_FILE_BYTES", 100)
    folder.sh(f"""{start}; printf '.env\\nbuild/\\n*.log\\n' > .gitignore; mkdir build node_modules logs
        echo 1 | tee .env build/x node_modules/x notes grows logs/a.log; seq 100 > shrinks; mkfifo pipe""")
    mark = folder.mark()
    folder.sh("echo notes > .gitignore; echo 2 | tee .env build/y node_modules/x notes shrinks logs/b; seq 100 > grows")
    compared = folder.go_back(mark)
    assert actions(compared) == {".gitignore": "change", "notes": "change", "logs/b": "delete"}
    assert compared.blocked == ["grows"]
    assert folder.sh("cat .env build/y node_modules/x shrinks notes; wc -l < grows").split() == [*"22221", "100"]
    folder.go_back(compared.now)
    assert folder.sh("cat notes") == "2\n"


def test_nothing_is_written_through_a_link_or_over_a_folder_of_ignored_files(folder, tmp_path):
    folder.sh("mkdir lib ../outside; echo 1 | tee lib/x out")
    mark = folder.mark()
    folder.sh("rm -r lib out; ln -s ../outside lib; mkdir -p out/node_modules; echo 2 > out/node_modules/x")
    assert folder.go_back(mark, "lib").blocked == ["out"]
    assert actions(folder.go_back(mark)) == {"lib": "delete", "lib/x": "recreate"}
    assert (list((tmp_path / "outside").iterdir()), folder.sh("cat lib/x out/node_modules/x")) == ([], "1\n2\n")


def test_a_file_that_was_made_private_stays_private(folder):
    folder.sh("echo 1 > key; chmod 644 key")
    mark = folder.mark()
    folder.sh("echo 2 > key; chmod 600 key")
    folder.go_back(mark)
    assert folder.sh("cat key; stat -c %a key").split() == ["1", "600"]


def test_at_home_it_leaves_out_settings_clones_and_attachments(tmp_path):
    home = Folder(tmp_path, tmp_path)
    home.sh("mkdir .ssh repos uploads; git init -q project")
    mark = home.mark()
    home.sh("echo 1 | tee .ssh/key .bash_history repos/x uploads/x project/.gitignore project/x notes")
    assert set(actions(home.go_back(mark))) == {"notes", "project/.gitignore", "project/x"}


def test_the_worktrees_of_tasks_stay_as_they_are(tmp_path):
    home = Folder(tmp_path, tmp_path)
    home.sh("git init -q app; cd app; echo 1 > a; git add a; git commit -qm a")
    home.sh("git -C app worktree add -q ../app-task-0000aaaa; git -C app worktree add -q ../mine")
    mark = home.mark()
    home.sh("git -C app worktree add -q ../worktrees/app-task-1111bbbb")
    home.sh("echo 2 | tee app/a mine/a app-task-0000aaaa/{a,new} worktrees/app-task-1111bbbb/new")
    assert set(actions(home.go_back(mark))) == {"app/a", "mine/a"}


def test_spared_files_stay_and_a_change_since_the_comparison_stops_everything(folder):
    mark = folder.mark()
    folder.sh("mkdir docs; echo 1 | tee a b docs/c")
    seen = folder.perform(CompareFiles("", mark))
    folder.sh("echo 2 > a")
    with pytest.raises(ConflictError, match="none was touched"):
        folder.perform(RestoreFiles("", mark, seen.version))
    with pytest.raises(NotFoundError, match="changes nothing at typo"):
        folder.go_back(mark, "typo")
    folder.go_back(mark, "./a", "docs/")
    assert folder.sh("ls; cat a docs/c").split() == ["a", "docs", "2", "1"]


def test_a_folder_that_is_too_large_is_refused_and_old_marks_make_room(folder, monkeypatch):
    monkeypatch.setattr(store, "KEPT_MARKS", 2)
    monkeypatch.setattr(store, "SURPLUS_MARKS", 0)
    marks = [folder.sh(f"echo {number} | tee a b") and folder.mark() for number in range(3)]
    with pytest.raises(NotFoundError, match="no longer has its copy"):
        folder.go_back(marks[0])
    folder.go_back(marks[1])
    assert folder.sh("cat a") == "1\n"
    monkeypatch.setattr(coverage, "MAX_FILES", 1)
    with pytest.raises(TooLargeError, match=r"over 1 files.*\.gitignore"):
        folder.mark()
