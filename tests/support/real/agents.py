"""Installing the real agents, and a scripted model that has each of them run one command."""

import asyncio
import json
import re

from tests.support.clients.chat import Chat
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

KNOWN_AGENTS = "/api/v1/known-agents"
COMMAND = "echo x >> turns; echo count-$(wc -l < turns)"
CALLS = {
    "claude": call("Bash", command=COMMAND),
    "codex": call("exec_command", cmd=COMMAND),
    "opencode": call("bash", command=COMMAND, description="Count"),
    "gemini": call("run_shell_command", command=COMMAND),
}

PATCH = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: note.txt\n+hello\n*** End Patch\nEND"
WRITES = {
    "claude": call("Write", file_path="/home/user/note.txt", content="hello\n"),
    "codex": call("exec_command", cmd=PATCH),
    "opencode": call("write", filePath="/home/user/note.txt", content="hello\n"),
    "gemini": call("write_file", file_path="/home/user/note.txt", content="hello\n"),
}


def on_the_side(request):
    """Whether it is a request of the agent's own, as for a title."""
    return not request.body.get("tools") and "additional_tools" not in json.dumps(request.body)


def doing(step):
    """A model that takes this step, and then ends the turn."""
    steps = [step]
    return lambda request: steps.pop() if steps and not on_the_side(request) else say("Done")


def counting(name):
    """A model that runs the command whenever it is asked to count, and says what that printed."""

    def reply(request):
        if on_the_side(request):
            return say("A title")
        said = json.dumps([request.body.get(field) for field in ("messages", "input", "contents")])
        since = said.rpartition("Count the turns")[2]
        if printed := re.search(r"count-\d", since):
            return say(f"It printed {printed[0]}")
        return say("It was not run") if "wc -l" in since else CALLS[name]

    return reply


async def asked_to_count(chat, seconds=300):
    await chat.send("Count the turns")
    return await approval_of(chat, seconds)


async def approval_of(chat, seconds=300):
    """The one that the open turn leads to."""

    async def settled():
        return (await chat.info())["state"] in ("waiting", "idle")

    await eventually(settled, seconds)
    assert (await chat.info())["state"] == "waiting", str((await chat.events())[-4:])
    return await chat.approval()


async def last_words(chat, seconds=300):
    ended = await chat.finish(seconds)
    assert ended["outcome"] == "done", ended
    return "".join(block.get("text", "") for block in (await chat.events("reply"))[-1]["content"])


async def count_across_a_sleep(user, name, seconds=300):
    """One turn, in which the machine sleeps while the agent waits for its approval."""
    chat = await Chat.start(user, agent=name, mode="ask")
    assert (await asked_to_count(chat, seconds))["title"] == f"Run {COMMAND}"
    await user.post("/api/v1/machine/sleep")
    assert (await user.get("/api/v1/machine"))["state"] == "asleep"
    await chat.decide()
    assert await last_words(chat, seconds) == "It printed count-1"
    assert [(outcome, output.strip()) for outcome, output in await chat.results()] == [("ok", "count-1")]
    return chat


async def install(user, name, seconds=300):
    async def ended():
        (view,) = (each for each in await user.get(KNOWN_AGENTS) if each["name"] == name)
        if view["state"] == "installing":
            await asyncio.sleep(seconds / 300)  # Each question runs a command in the machine.
        return view["state"] != "installing" and view

    await user.post(f"{KNOWN_AGENTS}/{name}/install")
    assert (view := await eventually(ended, seconds))["state"] == "installed", view["detail"]
