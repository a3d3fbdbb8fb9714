"""Starting a branch and pushing it to a real remote."""

import pytest

from roost_harness.review import branches
from roost_vm.errors import ConflictError, RoostError


@pytest.fixture
def clone(repo):
    repo.sh(
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q; git remote set-head origin -a"
    )
    branches.start(repo.git, "mend/it")
    repo.sh("git commit -q --allow-empty -m Mend -m Why")
    return repo


def test_a_push_sends_the_branch_alone_and_tracks_it(clone):
    clone.sh("git tag -am Secret v1; git config push.followTags true; git config push.default matching")
    before = branches.describe(clone.git)
    assert (before.name, before.default, before.pushed, before.unpushed) == ("mend/it", "main", False, 1)
    assert [(each.subject, each.body) for each in before.commits] == [("Mend", "Why")]
    branches.push(clone.git, before.version)
    after = branches.describe(clone.git)
    assert (after.pushed, after.unpushed, after.commits) == (True, 0, before.commits)
    refs = clone.sh("git -C ../remote for-each-ref --format='%(refname)'; git rev-parse --abbrev-ref @{u}")
    assert refs.split() == ["refs/heads/main", "refs/heads/mend/it", "origin/mend/it"]


@pytest.mark.parametrize(
    "meanwhile", ["git commit -q --allow-empty -m Unseen", "git switch -qc other", "git remote set-url origin ../else"]
)
def test_nothing_is_pushed_that_was_not_seen(clone, meanwhile):
    seen = branches.describe(clone.git).version
    clone.sh(meanwhile)
    with pytest.raises(ConflictError, match="changed after you saw it"):
        branches.push(clone.git, seen)
    assert clone.sh("git -C ../remote branch") == "* main\n"


def test_a_push_never_overwrites_the_remote(clone):
    branches.push(clone.git, None)
    clone.sh(
        "git commit -q --amend --allow-empty -m Rewritten; git config remote.origin.push '+refs/heads/*:refs/heads/*'"
    )
    with pytest.raises(ConflictError, match="has commits that this one lacks"):
        branches.push(clone.git, None)
    assert clone.sh("git -C ../remote log -1 --format=%s mend/it") == "Mend\n"


def test_a_login_in_the_remote_stays_in_the_machine(repo):
    with pytest.raises(ConflictError, match="no remote"):
        branches.push(repo.git, None)
    repo.sh("git remote add fork https://ada:secret@forge.test/ada/app.git")
    assert branches.describe(repo.git).remote == "https://forge.test/ada/app.git"


@pytest.mark.parametrize("name", ["two words", "-f", "@{-1}", "a..b", "a\0", "main"])
def test_a_bad_or_taken_name_starts_no_branch(clone, name):
    with pytest.raises(RoostError, match=r"not a valid branch name|already a branch"):
        branches.start(clone.git, name)
    assert clone.git.branch() == "mend/it"
