"""The client commands for conversations."""

import asyncio
import re
import signal

import pytest

from tests.support.clients.chat import Chat
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e


async def test_send_reads_piped_text_and_ctrl_c_stops_the_turn(server, ada, model):
    model.script(say("Once upon a time", gate=asyncio.Event()))
    process = await asyncio.create_subprocess_exec(
        *(*server.command, "send", "-"),
        env=server.environment(ada),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A run in the background ignores it.
    )
    process.stdin.write("a story, café\r\n".encode("utf-16"))
    process.stdin.close()
    await process.stdout.readuntil(b"Once")
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130
    assert (await Chat(ada, "cli").info())["outcome"] == "stopped"
    assert model.requests[0].last_text.endswith("a story, café\r\n")


@pytest.mark.slow
async def test_a_conversation_is_started_listed_and_answered(server, ada, model):
    model.script(call("ask", question="Which?", options=["Red", "Blue"]), say("ok"))
    started = await server.cli("send", "--new", "--no-wait", "--mode", "ask", "paint it", user=ada)
    chat = Chat(ada, started.stdout.strip())
    question = await chat.approval()
    assert re.fullmatch(rf"{chat.id} +waiting .* paint it\n", (await server.cli("conversations", user=ada)).stdout)
    assert (await server.cli("approve", user=ada)).stdout == f"{question['id']}  Which?\n    Red\n    Blue\n"
    assert "needs an answer" in (await server.cli("approve", question["id"], user=ada)).stderr
    await server.cli("approve", question["id"], "dark", "blue", user=ada)
    await chat.finish()
    assert (model.requests[1].last_text, (await chat.info())["mode"]) == ("dark blue", "ask")


@pytest.mark.slow
async def test_schedules_and_the_webhook_are_managed(server, ada, model):
    added = (await server.cli("schedule", "add", "--mode", "edits", "every weekday at 8", "news", user=ada)).stdout
    assert (added.count("08:00"), added.split()[-3]) == (3, "edits")
    assert (await server.cli("schedule", "list", user=ada)).stdout == added
    await server.cli("schedule", "remove", added.split()[0], user=ada)
    assert await ada.get("/api/v1/schedules") == []
    model.script(say("ok"))
    example = (await server.cli("webhook", "--new", user=ada)).stdout
    await (await asyncio.create_subprocess_shell(f"{example.strip()} --silent --noproxy '*'")).wait()
    assert (await Chat(ada, "webhook").events("message"))[0]["text"] == "Your message"
    await server.cli("webhook", "--mode", "edits", user=ada)
    assert (await Chat(ada, "webhook").info())["mode"] == "edits"
    assert (await server.cli("webhook", "--off", user=ada)).stdout.startswith("Off.")
