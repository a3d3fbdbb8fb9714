"""What the host says to a guest that is to be saved as a template, and to each copy of it."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from roost_vm.drivers.microvm.instance import VmInstance
from roost_vm.link import Link, LinkLostError, Request, Services
from roost_vm.link.messages.template import TakeDisk, Warm

ENTROPY_BYTES = 64
REDIAL_SECONDS = 0.05


async def warm(instance: VmInstance) -> None:
    await instance.watching(_call(instance, Warm))


async def hand_over(instance: VmInstance) -> None:
    """The copy's kernel gets a random state of its own before it does anything for its user."""
    await instance.watching(_call(instance, lambda: TakeDisk(time.time(), os.urandom(ENTROPY_BYTES))))


async def _call(instance: VmInstance, request: Callable[[], Request]) -> None:
    while True:
        with contextlib.suppress(LinkLostError):
            link = await Link.dial(await instance.connect(), Services())
            try:
                return await link.call(request())
            finally:
                link.close()
                await link.closed()
        await asyncio.sleep(REDIAL_SECONDS)
