"""Loads, in a template, what a machine's first turn would have to: by asking for a reply that cannot come."""

import asyncio
import contextlib
import importlib
import socket

import msgspec

from roost_harness.contract import ModelError, Prompt, Said
from roost_harness.lazy_model import Models
from roost_vm.link.messages.agent import Appended, LogPage, RunTurn, RunTurnAt, SetEnvironment
from roost_vm.link.messages.agent_workspace import Operation

IMPORTED_LATE = (
    *(f"encodings.{name}" for name in ("idna", "utf_16_be", "utf_16_le", "utf_32_be", "utf_32_le")),
    *(f"roost_harness.memory.{name}" for name in ("context", "filing", "host", "notebook", "queries")),
)
RECEIVED = (Appended, LogPage, Operation, RunTurn, RunTurnAt, SetEnvironment)
"""msgspec works out how to decode each when it first meets it."""


def rehearse() -> None:
    """Leaves no thread, connection or client behind."""
    for name in IMPORTED_LATE:
        importlib.import_module(name)
    for kind in RECEIVED:
        msgspec.json.Decoder(kind)
    asyncio.run(_ask_nobody())


async def _ask_nobody() -> None:
    async def show(_: object) -> None:
        pass

    models = Models()
    with socket.socket() as deaf, contextlib.suppress(ModelError):
        deaf.bind(("127.0.0.1", 0))
        model = models.at(f"https://127.0.0.1:{deaf.getsockname()[1]}", "none")
        await model.reply(Prompt("none", "", [], [Said("user", [])], reply_tokens=1), show)
    await models.close()
