"""The real `tools` command, run in a user's machine."""

import asyncio
import json
import shlex

import pytest

from tests.support.clients.egress import Inside
from tests.support.common.waiting import eventually


class ToolError(AssertionError):
    def __init__(self, result):
        super().__init__(f"exit {result.status}: {result.err}")
        error = json.loads(result.err.splitlines()[-1])["error"]
        self.status, self.code, self.message = result.status, error["code"], error["message"]


class Bridge(Inside):
    """`await bridge.call("mail", "list", "--limit", 3)`. Each method also takes `role`, `conversation` and `stdin`."""

    async def tools(self, *argv, role="", conversation="", stdin=b""):
        """The command's `status`, `out` and `err`."""
        claims = f"ROOST_ROLE={role} ROOST_CONVERSATION={conversation}"
        return await self.run(f"{claims} exec tools {shlex.join(map(str, argv))}", stdin)

    async def call(self, *argv, **claims):
        """The result, or a `ToolError`."""
        result = await self.tools(*argv, **claims)
        if result.status:
            raise ToolError(result)
        return json.loads(result.out)

    async def refused(self, *argv, **claims):
        result = await self.tools(*argv, **claims)
        assert result.status, f"it was not refused: {result.out}"
        return ToolError(result)

    async def approval(self):
        """The one approval that is waiting, once there is one."""
        (approval,) = await eventually(lambda: self.user.get("/api/v1/approvals"))
        return approval

    async def decide(self, allow=True, **options):
        approval = await self.approval()
        await self.user.post(f"/api/v1/approvals/{approval['id']}", {"allow": allow, **options})
        return approval

    async def approved(self, *argv, **claims):
        """Make a call that must ask, and allow it. Returns the result and the approval."""
        deciding = asyncio.create_task(self.decide())
        try:
            result = await self.call(*argv, **claims)
            return result, await deciding
        finally:
            deciding.cancel()

    async def log(self):
        return await self.user.get("/api/v1/tools/calls")


@pytest.fixture
def bridge(server, ada):
    return Bridge(server, ada)
