"""Loads, in a template, what a machine's first turn would have to: by asking for a reply that cannot come."""

import asyncio
import contextlib
import importlib
import socket

from roost_harness.contract import ModelError, Prompt, Said
from roost_harness.lazy_model import Models

IMPORTED_LATE = (
    "encodings.idna",
    *(f"roost_harness.memory.{name}" for name in ("context", "filing", "host", "notebook", "queries")),
)


def rehearse() -> None:
    """Leaves no thread, connection or client behind."""
    for name in IMPORTED_LATE:
        importlib.import_module(name)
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
