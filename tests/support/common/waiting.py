"""Waiting on a condition."""

import asyncio
import inspect
import time


async def eventually(condition, seconds=60):
    """Return the first true result of `condition()`, which may be async."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, (
            f"still {result!r} after {seconds} s: {inspect.getsource(condition).strip()}"
        )
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)
