"""How long users wait when the active gateway goes, through the shipped Caddy configuration."""

import asyncio
import contextlib
import signal
import time

import aiohttp
import pytest

from roost_vm.tasks import within
from tests.support.clients.api import ApiError
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.bench, pytest.mark.timeout(1800)]

TARGET_SECONDS = 10
MACHINE_FILE = "/api/v1/files/content?path=mark"


async def until_answered(owner, path):
    async def answered():
        with contextlib.suppress(aiohttp.ClientError, ApiError, TimeoutError):
            return await within(owner.get(path), 1)

    await eventually(answered, 300)


async def test_a_takeover(gateways, report):
    active, standby, owner = gateways.first, gateways.second, gateways.owner
    await owner.put(MACHINE_FILE, data=b"here")
    faults = {
        "a kill": lambda: active.kill(),
        "a power cut": lambda: active.lose_power(),
        "a cut to the database": lambda: active.cut_from_database(),
        "a freeze": lambda: active.signal_both(signal.SIGSTOP),
        "a stop": lambda: active.stop(),
    }
    for name, strike in faults.items():
        starts, struck_at = standby.output.count("roost is listening"), time.monotonic()
        await (strike() or asyncio.sleep(0))
        await standby.until_said("roost is listening", starts)
        await until_answered(owner, "/api/v1/me")
        answered = time.monotonic() - struck_at
        await until_answered(owner, MACHINE_FILE)
        note = f"a running machine answers after {time.monotonic() - struck_at:.1f} s"
        report(f"from {name} to the standby's first answer", answered, "s", at_most=TARGET_SECONDS, note=note)
        await active.kill()
        active.mend()
        await active.stand_by()
        active, standby = standby, active
