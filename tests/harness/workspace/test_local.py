"""The workspace's hooks, jobs and output, outside any machine."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_harness.toolbox.files import Search
from roost_harness.workspace.hooks import Hooks
from roost_harness.workspace.local import LocalWorkspace
from roost_harness.workspace.output import Output
from roost_vm.link.messages.agent_workspace import Brief, RecordTurn, StartJob, WatchJob
from roost_vm.tasks import Tasks


@pytest.fixture
async def workspace(tmp_path):
    async with Tasks() as tasks:
        yield lambda hooks=None, path=os.defpath: LocalWorkspace(
            {"HOME": str(tmp_path), "PATH": path}, hooks or Hooks(), tasks
        )


async def finish(workspace, command):
    await workspace.start_job(StartJob("owner", "1", command, "~"))
    await workspace.watch_job(WatchJob("owner", "1", offset=1 << 30, wait_seconds=60))
    return (await workspace.watch_job(WatchJob("owner", "1"))).output


async def test_hooks_add_context_and_hear_of_turns(workspace, tmp_path):
    hooked = workspace(Hooks(context=("echo", "Ada likes tea."), record=("sh", "-c", "cat > ~/turn")))
    assert (await hooked.brief(Brief("~"))).context == "Ada likes tea."
    await hooked.perform(RecordTurn("c", "Title", 5, 1.0, "User: hi"))
    assert json.loads((tmp_path / "turn").read_text())["text"] == "User: hi"


@pytest.mark.parametrize("hook", [("no-such-program",), ("sh", "-c", "echo half; exit 1")])
async def test_a_failing_hook_costs_only_its_context(workspace, hook):
    briefing = await workspace(Hooks(context=hook)).brief(Brief("~"))
    assert (briefing.context, bool(briefing.skills)) == ("", True)


async def test_starting_a_job_again_does_not_run_it_again(workspace):
    same = workspace()
    assert [await finish(same, "echo x >> f; cat f") for _ in range(2)] == ["x\n", "x\n"]


async def test_search_works_without_ripgrep(workspace, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("bash", "grep"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    (tmp_path / ".profile").write_text("PATH=~/bin\n")
    (tmp_path / "it's.py").write_text("--flag\n")
    command = Search(pattern="--fl(a|o)g", glob="**/*.py").command()
    assert await finish(workspace(path=str(tmp_path / "bin")), command) == "./it's.py:1:--flag\n"


@given(st.text("aé🙂\n", max_size=50), st.integers(1, 5))
def test_output_split_anywhere_is_read_back_whole(text, size):
    output, data, seen = Output(), text.encode(), ""
    for start in range(0, len(data), size):
        offset = output.length
        output.add(data[start : start + size])
        seen += output.since(offset)
    assert seen == output.since(0) == text
