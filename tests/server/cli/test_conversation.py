"""`roost send --cwd`, `roost conversation` and `roost rule`, on default settings."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from tests.support.clients.chat import CONVERSATIONS, Chat, model_settings
from tests.support.stand_ins.acp_agent import ScriptedAgent
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.e2e, pytest.mark.slow]


@pytest.fixture
def server_settings(model):
    return model_settings(model)


@pytest.fixture
def cli(server, ada):
    async def run(*arguments, status=0):
        result = await server.cli(*arguments, user=ada)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


async def test_a_conversation_is_started_in_a_folder_read_diffed_and_deleted(cli, ada, model, tmp_path):
    await cli("exec", "--", "sh", "-c", "git init -q site; echo Use tabs. > site/CLAUDE.md")
    assert "--cwd '~/gone'" in await cli("send", "--cwd", f"{Path.home()}/gone", "hi", status=1)
    assert "not a folder" in await cli("send", "--cwd", "site/CLAUDE.md", "hi", status=1)
    assert await ada.get(CONVERSATIONS) == []
    (tmp_path / "my notes.txt").write_text("notes")
    model.script(call("bash", command=r"cat ~/uploads/*; printf 'a\r\n' > new"), say("Made \x1b[31mit."))
    assert await cli("send", "--cwd", "site", "--upload", f"{tmp_path}/my notes.txt", "make it") == "Made [31mit.\n"
    assert "Use tabs." in model.requests[0].system
    name = (await ada.get(CONVERSATIONS))[0]["id"]
    assert "works in /home/user/site" in await cli("send", "--to", name, "--cwd", "~", "hi", status=1)

    shown = await cli("conversation", "show", "--output", name[:5])
    assert "Folder    /home/user/site\n" in shown
    assert "You:\n> make it\n> [/home/user/uploads/my notes.txt]\n\n· bash: cat" in shown
    assert shown.endswith("\n    notes\nMade [31mit.\n")
    subprocess.run(["git", "apply"], input=await cli("conversation", "diff", name), text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "CLAUDE.md").read_text() == "Use tabs.\n"
    assert "--yes" in await cli("conversation", "delete", name, status=1)
    await cli("conversation", "delete", "--yes", name)
    assert await ada.get(CONVERSATIONS) == []


async def test_a_turn_is_followed_and_stopped_and_part_of_a_name_is_not_enough(server, cli, ada, model):
    model.script(say("Once upon a time", gate=asyncio.Event()))
    chat = await Chat.start(ada, id="build-2")
    await chat.send("a story")
    command = (*server.command, "conversation", "show", "-f", chat.id)
    follower = await asyncio.create_subprocess_exec(*command, env=server.environment(ada), stdout=subprocess.PIPE)
    await follower.stdout.readuntil(b"Once")
    assert "no conversation 'build'" in await cli("conversation", "delete", "--yes", "build", status=1)
    assert await cli("conversation", "stop", chat.id) == "Stopped.\n"
    assert (await follower.communicate())[0].endswith("· Stopped by the user.\n".encode())
    assert json.loads(await cli("conversation", "show", "--json", chat.id))["conversation"]["outcome"] == "stopped"


async def test_an_agent_that_the_user_brings_is_read_and_set_up_the_same_way(cli, ada):
    agent = await ScriptedAgent.add(ada)
    await agent.script([["run", "git init -q"], ["say", "Hello."]])
    await agent.write("CLAUDE.md", "Use tabs.")
    await cli("send", "--agent", agent.name, "--cwd", agent.directory, "--to", "other", "hi")
    assert "Use tabs." in str(await agent.heard("prompt"))
    assert (await cli("conversation", "show", "other")).endswith("· bash: git init -q\nHello.\n")
    assert "CLAUDE.md" in await cli("conversation", "diff", "--stat", "other")
    option, _, *_, value = (await cli("conversation", "options", "other")).splitlines()[1].split()
    await cli("conversation", "set", "other", "--title", "Named", "--mode", "ask", "--option", f"{option}={value}")
    chat = Chat(ada, "other")
    assert [(await chat.info())[name] for name in ("title", "mode")] == ["Named", "ask"]
    assert (await ada.get(f"{chat.path}/offered"))["options"][0]["value"] == value


async def test_defaults_and_rules(cli, ada):
    assert "mode        ask\n" in await cli("conversation", "defaults", "--mode", "ask", "--max-steps", "7")
    assert (await ada.get("/api/v1/agent"))["max_steps"] == 7
    rule = (await cli("rule", "add", "bash", "git status *")).strip()
    assert (await cli("rule", "list")).splitlines()[1] == f"{rule}  tool  bash  git status *"
    await cli("rule", "remove", rule)
    assert await ada.get("/api/v1/rules") == []


async def test_no_command_takes_the_start_of_a_name_for_that_name(cli, ada):
    for name in ("build-2", "cafe-menu", "cafe0123456789ab"):
        await Chat.start(ada, id=name)
    for command in (("conversation", "push", "--yes"), ("conversation", "messages")):
        assert "no conversation 'build'" in await cli(*command, "build", status=1)
    assert "no conversation 'build'" in await cli("schedule", "add", "--to", "build", "in 2 hours", "hi", status=1)
    await cli("conversation", "delete", "--yes", "cafe")
    assert "no conversation 'cafe'" in await cli("conversation", "delete", "--yes", "cafe", status=1)
    assert {each["id"] for each in await ada.get(CONVERSATIONS)} == {"build-2", "cafe-menu"}
