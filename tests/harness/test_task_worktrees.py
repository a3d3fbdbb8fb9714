"""Task agents in a repository, in both placements."""

import re

import pytest

from tests.harness.test_control import by_role, echo, task_call
from tests.support.clients.chat import CONVERSATIONS, Chat, shared_rig_marks
from tests.support.stand_ins.model import call, say

pytestmark = shared_rig_marks()

GIT = "git -c user.name=Ada -c user.email=ada@example.com"
REPOSITORY = f"git init -qb main; {GIT} commit -qm Start --allow-empty"


async def test_two_tasks_that_switch_branches_disturb_nobody(rig):
    await rig.sh(REPOSITORY)
    both = "until git show-ref -q a && git show-ref -q b; do sleep 0.02; done"

    def collect(index):
        return lambda request: call("task_collect", id=re.findall(r"Started task (\w+)", str(request.body))[index])

    main = [*(call("task_start", title=name, prompt=f"branch {name}") for name in "ab"), collect(0), collect(1), echo]
    of_main = by_role(main, [])

    def step(request):
        if "You are a task agent" not in request.system:
            return of_main(request)
        if request.results:
            return echo(request)
        name = request.last_text[-1]
        return call("bash", command=f"git switch -qc {name}; touch {name}.txt; {both}; git status -sb")

    rig.model.fallback = step
    chat = await rig.chat()
    await chat.turn("go")
    for name, (_, report) in zip("ab", (await chat.results())[2:], strict=True):
        assert report.startswith(f"## {name}\n?? {name}.txt\n")
        assert f"stays, on the branch {name}, since it has uncommitted changes" in report
    assert await rig.sh("git status -sb") == "## main\n"
    tasks = await rig.user.get(f"{CONVERSATIONS}?parent={chat.id}")
    for task in tasks:
        changes = await rig.user.get(f"{CONVERSATIONS}/{task['id']}/diff")
        assert [each["path"] for each in changes["files"]] == [f"{task['title']}.txt"]
    await rig.user.delete(chat.path)
    assert await rig.sh(f"cat {rig.directory}-task-*/[ab].txt; git worktree list | wc -l") == "3\n"


@pytest.mark.slow
async def test_a_task_in_a_named_repository_gets_its_worktree_back_for_another_message(rig):
    await rig.sh(f"mkdir app; cd app; {REPOSITORY}")
    start = call("task_start", title="T", prompt="p", repository="app")
    main = [start, task_call("task_collect"), task_call("task_message", text="more"), task_call("task_collect"), echo]
    commit = call("bash", command=f"touch x; git add x; {GIT} commit -qm X")
    rig.model.fallback = by_role(main, [commit, say("did it"), call("bash", command="ls"), echo])
    chat = await rig.chat()
    assert re.match(r"x\s+<roost>\nThe task's worktree is removed", await chat.turn("go"))
    (task,) = await rig.user.get(f"{CONVERSATIONS}?parent={chat.id}")
    assert "made again" in (await Chat(rig.user, task["id"]).events("prepared"))[0]["output"]
    assert (
        await rig.sh(f"ls . app; git -C app log -1 --format=%s roost/task-{task['id'][:8]}") == ".:\napp\n\napp:\nX\n"
    )


@pytest.mark.slow
async def test_a_task_shares_the_folder_on_request_and_never_gets_another_plain_one(rig):
    await rig.sh(REPOSITORY)
    wrong = [{"repository": "/tmp"}, {"repository": ".", "worktree": False}]
    starts = [call("task_start", title="T", prompt="p", **each) for each in (*wrong, {"worktree": False})]
    rig.model.fallback = by_role([*starts, task_call("task_collect"), echo], [call("bash", command="pwd"), echo])
    chat = await rig.chat()
    assert (await chat.turn("go")).strip() == f"/home/user/{rig.folder.name}"
    assert [outcome for outcome, _ in await chat.results()] == ["error", "error", "ok", "ok"]
