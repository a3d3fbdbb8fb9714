"""The routes that act on a working tree, through a real machine."""

import pytest

from tests.support.clients.chat import Chat
from tests.support.clients.egress import Inside

pytestmark = pytest.mark.e2e


async def test_a_commit_takes_the_version_from_the_diff_and_one_that_is_cut_off_leaves_no_lock(ada, server):
    inside, chat = Inside(server, ada), await Chat.start(ada, directory="~/app")
    await ada.put("/api/v1/git-identity", {"name": "Ada", "email": "ada@example.com"})
    await inside.sh("git init -qb main app; cd app; echo 1 > a; mkdir -p .git/hooks")
    (seen,) = (await ada.get(f"{chat.path}/diff"))["files"]
    commit = {"message": "Start", "files": [{"path": "a", "version": seen["version"]}], "branch": "main"}

    await inside.sh("echo 2 > app/a")
    assert (await ada.refused("POST", f"{chat.path}/commit", commit)).status == 409
    await inside.sh("cd app; echo 1 > a; cd .git/hooks; echo 'rm $0; kill -HUP 0' > pre-commit; chmod +x pre-commit")
    assert "cut off" in (await ada.refused("POST", f"{chat.path}/commit", commit)).message
    branch = await ada.post(f"{chat.path}/commit", commit)
    assert (branch["author"], [each["subject"] for each in branch["commits"]]) == ("Ada <ada@example.com>", ["Start"])
