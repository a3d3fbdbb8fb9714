"""Commits and discards in a real repository apply to the change that was seen, and to nothing else."""

import pytest

from roost_harness.review import files
from roost_harness.workspace import diff
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.review import Commit

EVERY_KIND = r"""
    git mv long moved; echo more >> moved; rm b; ln -s a b; chmod +x a; mkdir -p new/deep; : > new/deep/empty
    head -c 9 /dev/zero > blob; printf 'x\r\n' > dos.txt; echo '*.txt text' > .gitattributes
    for name in 'a b é' 'say "hi"' $'two\nlines' $'latin\xe9' '*' ':(top)a' -f; do echo '++ x' > "$name"; done
"""
STATE = "git status --porcelain -uall; git rev-parse HEAD; git diff HEAD; ls .git"


def commit(repo, seen, message="Mend", branch="main"):
    files.commit(repo.git, Commit(message, seen, branch))


def test_every_kind_of_change_is_committed(repo):
    repo.sh(EVERY_KIND + "git config diff.noprefix true")
    shown = {each.path: each for each in repo.diff().files}
    assert (len(shown), shown["moved"].old_path, shown["two\nlines"].added, shown["blob"].binary) == (
        14,
        "long",
        1,
        True,
    )
    commit(repo, repo.seen(), "Mend\n\n#12 is why")
    assert repo.sh("git status --porcelain -uall; git log -1 --format=%an:%B") == "Ada:Mend\n\n#12 is why\n\n"


def test_every_kind_of_change_is_discarded(repo):
    repo.sh(EVERY_KIND)
    files.discard(repo.git, repo.seen())
    assert repo.sh("git status --porcelain -uall; cat b; wc -l < long") == "b\n50\n"


def test_only_the_named_files_are_touched_whatever_is_staged(repo):
    repo.sh("echo 1 >> a; echo 2 >> b; git add b; echo x > '*'; echo y > 'l*'")
    seen = repo.seen("a", "*")
    repo.sh("echo late > late")
    commit(repo, seen)
    files.discard(repo.git, repo.seen("l*"))
    assert repo.sh("git show --format= --name-only; git status --porcelain") == "*\na\nM  b\n?? late\n"


@pytest.mark.parametrize("act", [commit, lambda repo, seen: files.discard(repo.git, seen)], ids=["commit", "discard"])
@pytest.mark.parametrize("meanwhile", [r"printf '\0y' > a", "chmod +x a", "git commit -qm Other a; echo z > a"])
def test_a_file_that_changed_after_it_was_seen_stops_everything(repo, act, meanwhile):
    repo.sh(r"printf '\0x' > a; echo 2 >> b")
    seen = repo.seen()
    before = repo.sh(f"{meanwhile}; {STATE}")
    with pytest.raises(ConflictError, match="since a changed after you saw it"):
        act(repo, seen)
    assert repo.sh(STATE) == before


def test_a_write_between_the_check_and_the_commit_is_caught(repo, monkeypatch):
    def read_then_write(*arguments):
        changes = diff.read_changes(*arguments)
        repo.sh("echo late >> a")
        return changes

    repo.sh("echo 1 >> a")
    monkeypatch.setattr(files, "read_changes", read_then_write)
    with pytest.raises(ConflictError, match="a changed after"):
        commit(repo, repo.seen())


@pytest.mark.parametrize(
    ("hook", "refusal"),
    [("echo 'a: too long'; exit 1", "said:\na: too long"), ("echo x > b; git add b", "a hook changed the files")],
)
def test_a_hook_can_refuse_a_commit_but_not_add_to_it(repo, hook, refusal):
    repo.hook("pre-commit", hook)
    repo.sh("echo 1 >> a")
    with pytest.raises(RoostError, match=refusal):
        commit(repo, repo.seen())
    assert repo.sh("git log --format=%s; git diff --cached; tail -1 a; find .git -name '*.lock'") == "Start\n1\n"


@pytest.mark.parametrize(
    ("meanwhile", "refusal"),
    [
        ("git switch -qc other", "the branch is now other"),
        ("git switch -q --detach", "no branch is checked out"),
        ("git rev-parse HEAD > .git/MERGE_HEAD", "a merge is under way"),
        ("touch .git/index.lock", "git is at work"),
        ("rm ~/.gitconfig", "Set a name and email"),
    ],
)
def test_a_commit_is_refused_with_the_reason(repo, meanwhile, refusal):
    before = repo.sh(f"echo 1 >> a; {meanwhile}; {STATE}")
    with pytest.raises(RoostError, match=refusal):
        commit(repo, repo.seen())
    assert repo.sh(STATE) == before


@pytest.mark.parametrize(
    "taken", ["rm a; mkdir a; echo mine > a/new", "git rm -q --cached a; echo /a > .gitignore; echo mine > a"]
)
def test_discarding_a_deletion_spares_what_has_taken_the_place(repo, taken):
    repo.sh(taken)
    with pytest.raises(ConflictError, match="something else is now where a was"):
        files.discard(repo.git, repo.seen("a"))
    assert repo.sh("grep -rh mine a") == "mine\n"


def test_a_repository_inside_is_never_discarded(repo):
    repo.sh("git clone -q . inner")
    with pytest.raises(RoostError, match="repository of its own"):
        files.discard(repo.git, repo.seen("inner"))


def test_the_first_commit_and_one_in_a_linked_worktree(empty):
    empty.sh("echo a > a; echo b > b")
    files.discard(empty.git, empty.seen("b"))
    commit(empty, empty.seen())
    empty.sh("git worktree add -q ../side; echo 1 >> ../side/a")
    empty.root = empty.git.root = empty.root.with_name("side")
    commit(empty, empty.seen(), "Aside", "side")
    assert empty.sh("git log --format=%s; git status --porcelain; ls") == "Aside\nMend\na\n"


def test_past_the_limits_each_listed_file_keeps_its_counts_and_its_version(repo, monkeypatch):
    monkeypatch.setattr(diff, "MAX_FILES", 2)
    repo.sh("seq 30000 > a; echo 2 >> b; echo c > c")
    before = repo.diff()
    assert [(each.path, each.added, each.cut) for each in before.files] == [("a", 30000, True), ("b", 1, False)]
    assert (before.unlisted, before.truncated) == (1, True)
    repo.sh("sed -i '$s/30000/30001/' a")
    assert [old.version == new.version for old, new in zip(before.files, repo.diff().files, strict=True)] == [
        False,
        True,
    ]


def test_what_was_discarded_can_be_found_again(repo):
    repo.sh("echo precious > new")
    files.discard(repo.git, repo.seen())
    assert repo.sh("git fsck --lost-found > /dev/null 2>&1; cat .git/lost-found/other/*") == "precious\n"
