"""Gives a machine another driver, so that after a crash it has the old disk or the new one."""

import contextlib
from collections.abc import AsyncIterator

from roost_server.machines.machine import Machine
from roost_server.machines.storage import erase
from roost_vm.drivers.contract import Driver


@contextlib.asynccontextmanager
async def changing_driver(machine: Machine, new: Driver) -> AsyncIterator[None]:
    """For a machine that is held off. The block makes its disk on `new`. The old one goes only if that succeeds."""
    old, record = machine.driver, machine.record
    spec = record.spec(record.wanted)
    await record.save(live=True, moving_to=new.name)
    try:
        await erase(new, spec)
        yield
    except BaseException:
        await erase(new, spec)
        await record.save(live=False, moving_to=None)
        raise
    await record.save(driver=new.name, live=False, moving_to=None)
    await erase(old, spec)
