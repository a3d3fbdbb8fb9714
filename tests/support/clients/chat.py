"""A user's conversations over the API, on a server whose model is the scripted one."""

import secrets

import pytest
import pytest_asyncio

from roost_server.conversations import turns
from roost_server.machines.commands.running import run
from roost_vm.link.messages.core import Exec
from tests.support.clients.api import new_session
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.server import LocalServer
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import ScriptedModel, say

CONVERSATIONS = "/api/v1/conversations"


def model_settings(model):
    return {"inference_url": model.url, "anthropic_api_key": model.key, "agent_retry_seconds": 0.01}


class Chat:
    """One conversation."""

    def __init__(self, user, conversation_id):
        self.user, self.id, self.path = user, conversation_id, f"{CONVERSATIONS}/{conversation_id}"

    @classmethod
    async def start(cls, user, **options):
        return cls(user, (await user.post(CONVERSATIONS, options))["id"])

    async def send(self, text, **options):
        return await self.user.post(f"{self.path}/messages", {"text": text, **options})

    async def info(self):
        return await self.user.get(self.path)

    async def page(self):
        return await self.user.get(f"{self.path}/events?limit=500")

    async def events(self, kind=None):
        return [entry["event"] for entry in (await self.page())["entries"] if kind in (None, entry["event"]["type"])]

    async def until(self, state, seconds=100):
        async def reached():
            return (await self.info())["state"] == state

        await eventually(reached, seconds)

    async def until_event(self, kind):
        return await eventually(lambda: self.events(kind), 100)

    async def until_machine(self, state):
        async def reached():
            return (await self.user.get("/api/v1/machine"))["state"] == state

        await eventually(reached, 100)

    async def finish(self, seconds=100):
        """Wait until no turn is open, and return the last `turn_ended`."""
        await self.until("idle", seconds)
        return (await self.events("turn_ended"))[-1]

    async def turn(self, text, **options):
        """Send a message, require its turn to end well, and return the last reply's text."""
        await self.send(text, **options)
        ended = await self.finish()
        assert ended["outcome"] == "done", ended
        return "".join(block.get("text", "") for block in (await self.events("reply"))[-1]["content"])

    async def results(self):
        return [(event["outcome"], event["output"]) for event in await self.events("tool_finished")]

    async def live(self, kind, containing):
        async def shown():
            return any(each["kind"] == kind and containing in each["text"] for each in (await self.page())["live"])

        await eventually(shown, 100)

    async def approval(self):
        await self.until("waiting")
        (approval,) = await self.user.get(f"/api/v1/approvals?conversation={self.id}")
        return approval

    async def decide(self, allow=True, **options):
        approval = await self.approval()
        return await self.user.post(f"/api/v1/approvals/{approval['id']}", {"allow": allow, **options})

    async def stop(self):
        return await self.user.post(f"{self.path}/stop")


class Rig:
    """A server, a user and their machine that a module's tests share, since each boot imports the SDK anew."""

    def __init__(self, server, user, machine, model):
        self.server, self.user, self.machine, self.model = server, user, machine, model
        self.home = machine.record.folder / "files/home"
        """The machine's home folder, as the host sees it."""

    async def prepare(self):
        """Give the next test an empty script and an empty folder."""
        self.model.reset()
        self.directory = f"~/{secrets.token_hex(4)}"
        self.folder = self.home / self.directory[2:]
        await self.sh(f"mkdir {self.directory}", "~")

    async def sh(self, script, directory=None):
        argv = ["bash", "-ec", f"cd {directory or self.directory}; {script}"]
        result = await run(await self.machine.wake("a test"), Exec(argv))
        assert result.status == 0, result.stderr
        return result.stdout.decode()

    async def chat(self, *steps, **options):
        self.model.script(*steps)
        return await Chat.start(self.user, directory=self.directory, **options)

    async def results(self, *steps):
        """Run a turn of these tool calls, and return each one's outcome and output."""
        chat = await self.chat(*steps, say("done"))
        await chat.turn("go")
        return await chat.results()


def shared_rig_marks():
    return [pytest.mark.e2e, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture(scope="module", params=["guest", pytest.param("host", marks=pytest.mark.slow)])
def placement(request):
    return request.param


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _shared_rig(placement, tmp_path_factory):
    async with ScriptedModel() as model, new_session() as session:
        settings = model_settings(model) | {"agent_placement": placement}
        server = LocalServer(tmp_path_factory.mktemp("s") / "state", settings, session)
        await server.start()
        try:
            user = await server.user()
            yield Rig(server, user, await server.parts.machines.of(user.id), model)
        finally:
            await server.stop()
    assert_no_leaks(server.state_dir)


@pytest_asyncio.fixture(loop_scope="module")
async def rig(_shared_rig):
    """In both placements. The module sets `pytestmark = shared_rig_marks()`."""
    await _shared_rig.prepare()
    yield _shared_rig
    parts, user_id = _shared_rig.server.parts, _shared_rig.user.id
    await parts.chat.log.run(lambda change: [turns.stop(change, row) for row in turns.at_work(change, user_id)])
