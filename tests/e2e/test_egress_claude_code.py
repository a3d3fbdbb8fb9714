"""The real Claude Code CLI in a machine, with no login and no host allowed, before and after a sleep."""

import asyncio
import json
import platform
import subprocess
import time

import pytest

from roost_server.settings import cache_dir
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.registries import static

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

VERSION = "2.1.358"
# It keeps running between the two turns, so the second shows that its token and connections survive the sleep.
START = """
    curl -fsS https://packages.test/claude.tgz | tar xz
    mkfifo prompts answers
    setsid -f sh -c 'exec package/claude -p --verbose --allowedTools Bash --input-format stream-json \
        --output-format stream-json 0<> prompts 1<> answers' < /dev/null > /dev/null 2> errors"""
TURN = """cat > prompts; grep -m1 '"type":"result"' answers"""
SETTLE_SECONDS = 3
FIRST_START = (
    ("Count the turns", "\r"),
    ("auto mode on", "Count the turns"),
    ("\u276f Yes, I trust", "\r"),
    ("\u276f No, exit", "\x1b[B"),
    ("Security notes", "\r"),
    ("Choose the text style", "\r"),
)
"""What to type at each screen, the last one first."""


@pytest.fixture
async def package():
    """The npm package that holds the program for this platform."""
    name = f"claude-code-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
    folder = cache_dir() / "test-programs"
    packed = folder / f"anthropic-ai-{name}-{VERSION}.tgz"
    if not packed.exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = ["npm", "pack", "--silent", f"@anthropic-ai/{name}@{VERSION}"]
        await asyncio.to_thread(subprocess.run, command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return packed


@pytest.fixture(params=["sandbox", "qemu"])
async def server_settings(request, upstreams, model, package):
    await upstreams.serve(static({"/claude.tgz": package}), "packages.test")
    return upstreams.settings | {"driver": request.param, "inference_url": model.url, "anthropic_api_key": model.key}


def reply(request):
    """Runs a command for each prompt and reports its output. Requests on the side, as for a title, have no tools."""
    if not request.body.get("tools"):
        return say("A title")
    said = [message for message in request.body["messages"] if message["role"] == "user"][-1]["content"]
    if results := [block for block in said if isinstance(block, dict) and block["type"] == "tool_result"]:
        return say(f"It printed {results[0]['content']}")
    return call("Bash", command="echo x >> turns; wc -l < turns")


async def test_its_first_interactive_start_asks_nothing_about_the_key(inside, ada, model, attach):
    model.fallback = reply
    await inside.sh("curl -fsS https://packages.test/claude.tgz | tar xz")
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    viewer = await attach(ada, cols=100, rows=40)
    await viewer.type("clear; package/claude; echo It has exi''ted\r")
    seen, since = "", time.monotonic()

    async def answered():
        """A screen drops or undoes keys that come just after it appears, so each is left to settle first."""
        nonlocal seen, since
        shown = "\n".join(viewer.lines[-40:])
        assert "It has exited" not in shown, seen + shown
        if shown != seen:
            seen, since = shown, time.monotonic()
        elif time.monotonic() - since > SETTLE_SECONDS:
            since = time.monotonic()
            if keys := next((keys for words, keys in FIRST_START if words in shown), None):
                await viewer.type(keys)
        return "It printed 1" in shown

    await eventually(answered, 600)
    assert any(request.body.get("safeguards") for request in model.requests)


async def test_a_turn_with_a_tool_call_before_and_after_a_sleep(inside, ada, model):
    async def turn():
        prompt = {"type": "user", "message": {"role": "user", "content": "Count the turns."}}
        return json.loads(await inside.sh(TURN, json.dumps(prompt).encode() + b"\n"))["result"]

    model.fallback = reply
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist", "allow": ["packages.test"]})
    await inside.sh(START)
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})

    assert await turn() == "It printed 1"
    await (await inside.machine()).sleep(cold=False)
    assert (await ada.get("/api/v1/machine"))["state"] == "asleep"
    assert await turn() == "It printed 2"

    assert all(model.key in str(request.headers) for request in model.requests)
    log = await ada.get("/api/v1/egress/log?limit=1000")
    assert {entry["host"] for entry in log if entry["outcome"] != "refused"} == {"packages.test", "api.anthropic.com"}
    assert (await ada.get("/api/v1/usage"))["spent_tokens"] > 0
