"""A user's conversations over the API, on a server whose model is the scripted one."""

import pytest

from tests.support.waiting import eventually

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


@pytest.fixture(params=["guest", "host"])
def placement(request):
    return request.param
