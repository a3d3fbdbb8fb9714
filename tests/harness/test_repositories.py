"""The ways in which people and forges write a repository's address."""

import pytest

from roost_harness.repositories import normalize
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_events import Repository

APP = "https://github.com/ada/app"


@pytest.mark.parametrize(
    ("typed", "url", "branch"),
    [
        ("github.com/ada/app", APP, ""),
        ("www.GitHub.com/ada/app/", APP, ""),
        ("github.com:ada/app", APP, ""),
        ("http://github.com/ada/app?tab=readme-ov-file#usage", APP, ""),
        ("git+https://github.com:443/ada/app", APP, ""),
        ("git://github.com/ada/app", APP, ""),
        ("git clone git@github.com:ada/app", APP, ""),
        ("gh repo clone ada/app", APP, ""),
        ("ssh://git@ssh.github.com:443/ada/app", APP, ""),
        ("https://github.com/ada/app/tree/mend", APP, "mend"),
        ("https://gitlab.com/a/b/c/-/tree/mend?ref_type=heads", "https://gitlab.com/a/b/c", "mend"),
        ("https://bitbucket.org/team/repo/src/main/", "https://bitbucket.org/team/repo", "main"),
        ("git.example.com/app.git", "https://git.example.com/app.git", ""),
        ("git@git.example.com:2024/app.git", "https://git.example.com/2024/app.git", ""),
        ("https://ada@bitbucket.org/team/repo.git", "https://bitbucket.org/team/repo.git", ""),
        ("ssh://git@host.test:7999/proj/repo.git", "https://host.test/proj/repo.git", ""),
        ("host.test:8443/a/b", "https://host.test:8443/a/b", ""),
        ("http://host.test:3000/a/b", "http://host.test:3000/a/b", ""),
        ("https://org@dev.azure.com/org/My%20App/_git/app", "https://dev.azure.com/org/My%20App/_git/app", ""),
        ("git@ssh.dev.azure.com:v3/org/proj/app", "https://dev.azure.com/org/proj/_git/app", ""),
    ],
)
def test_a_clear_address_is_understood(typed, url, branch):
    assert normalize(Repository(typed)) == Repository(url, branch)


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("https://host.test:65536/a/b", "65536 is not a port"),
        ("https://host.test:port/a/b", "owner/name"),
        ("https://me:secret@host.test/a/b", "no password"),
        ("github.com/ada", "owner/name"),
        ("https://github.com/ada/app/pull/7", f"page of {APP}"),
        ("https://github.com/ada/app/tree/mend/src", f"page of {APP}"),
    ],
)
def test_an_address_that_cannot_work_says_why(typed, why):
    with pytest.raises(RoostError, match=why):
        normalize(Repository(typed))
