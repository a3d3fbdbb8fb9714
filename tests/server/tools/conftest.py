import asyncio
from typing import Annotated

import pytest

from roost_server.tools.actions import Options, Use, about, action, namespace


class Buy(Options):
    item: Annotated[str, about("What to buy.", max_length=20)]
    count: Annotated[int, about("How many.", ge=1)] = 1


class Shop:
    """A shop for tests."""

    def __init__(self):
        self.orders = []
        self.open = asyncio.Event()
        self.open.set()

    def install(self, server):
        server.parts.tools.catalog.add(namespace("shop", self))
        return self

    @action(task=Use.DELEGATED, approval="Buy {count} {item}")
    async def buy(self, context, options: Buy):
        """Order something."""
        self.orders.append(options.item)
        await self.open.wait()
        return {"order": len(self.orders)}

    @action(main=Use.DELEGATED, background=True)
    async def restock(self, context):
        await self.open.wait()
        return "restocked"

    @action(task=Use.UNAVAILABLE, seconds=0.01)
    async def stall(self, context):
        await asyncio.Event().wait()

    @action()
    async def fail(self, context):
        raise KeyError("-".join(["a", "secret"]))


@pytest.fixture
def shop(server):
    return Shop().install(server)
