"""Joins the host to a guest that has been started, and parts from it."""

import asyncio
import contextlib
import os
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from roost_vm.drivers.contract import Instance
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.messages.core import Greet, Greeted, Shutdown
from roost_vm.link.services import Answerer
from roost_vm.tasks import first_of, within

T = TypeVar("T")

ENTROPY_BYTES = 64
GREETED_BYTES = 4096
CLOCK_ERROR_SECONDS = 0.5
GREETINGS = 3
REDIAL_SECONDS = 0.05
SHUTDOWN_ANSWER_SECONDS = 10
SHUTDOWN_GRACE_SECONDS = 60


async def unless(work: Coroutine[Any, Any, T], objection: Coroutine[Any, Any, str]) -> T:
    """Return what `work` does, or give it up and raise the sentence that `objection` returns first."""
    results: list[T] = []
    reasons: list[str] = []

    async def keep(source: Coroutine[Any, Any, Any], into: list[Any]) -> None:
        into.append(await source)

    with contextlib.closing(work), contextlib.closing(objection):
        await first_of(keep(work, results), keep(objection, reasons))
    if not results:
        raise UnavailableError(reasons[0])
    return results[0]


async def attach(instance: Instance, services: Answerer, seconds: float) -> tuple[Link, Greeted]:
    """Open a link, and set the guest's clock and entropy. Raises if the machine ends or stays silent."""
    try:
        async with asyncio.timeout(seconds):
            return await unless(_dial(instance, services), instance.wait())
    except TimeoutError:
        raise UnavailableError(f"The machine did not answer within {seconds:g} s.") from None


async def _dial(instance: Instance, services: Answerer) -> tuple[Link, Greeted]:
    while True:
        with contextlib.suppress(LinkLostError), contextlib.ExitStack() as unless_greeted:
            link = await Link.dial(await instance.connect(), services)
            unless_greeted.callback(link.close)
            greeted = await _greet(link)
            unless_greeted.pop_all()
            return link, greeted
        await asyncio.sleep(REDIAL_SECONDS)


async def _greet(link: Link) -> Greeted:
    # The clock is behind by as long as the greeting took to arrive, so a slow one is repeated.
    for _ in range(GREETINGS):
        sent = time.time()
        greeted = await link.call(Greet(sent, os.urandom(ENTROPY_BYTES)), Greeted, GREETED_BYTES)
        if time.time() - sent < CLOCK_ERROR_SECONDS:
            break
    return greeted


async def shut_down(instance: Instance, link: Link) -> None:
    """Ask the guest to end cleanly, and end it in any case."""
    grace_seconds = 0 if link.is_closed else SHUTDOWN_GRACE_SECONDS
    try:
        await within(link.call(Shutdown()), SHUTDOWN_ANSWER_SECONDS)
        # The link stays meanwhile: its end would hang up on commands, and programs may need it to tidy up.
        await within(first_of(link.closed(), instance.wait()), SHUTDOWN_GRACE_SECONDS)
    except TimeoutError:
        grace_seconds = 0
    except RoostError:
        pass  # It may end before its answer is out.
    finally:
        link.close("The machine was turned off.")
        await instance.stop(grace_seconds)
