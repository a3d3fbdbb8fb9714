"""What it costs a write to pass through the pool, against one to the ext4 beneath it."""

import os
import statistics
import time

import pytest

from tests.support.hosts.pools import needs_loop_mounts, with_pool

pytestmark = [pytest.mark.bench, needs_loop_mounts]
ROUNDS = 5
WRITES = {
    "200 MB in writes of 4 kB, then a sync": (4000, 50_000, False),
    "400 MB in writes of 1 MB, then a sync": (10**6, 400, False),
    "500 writes of 4 kB, each synced": (4000, 500, True),
}


def seconds(folder, size, count, sync_each):
    block, started = os.urandom(size), time.perf_counter()
    with open(folder / "written", "wb", buffering=0) as file:
        for number in range(1, count + 1):
            file.write(block)
            if sync_each or number == count:
                os.fsync(file.fileno())
    taken = time.perf_counter() - started
    (folder / "written").unlink()
    return taken


@pytest.mark.timeout(600)
async def test_writes(report, tmp_path):
    pool = await with_pool(tmp_path / "state")
    with pool.in_use():
        for name, shape in WRITES.items():
            rounds = [(seconds(pool.machines, *shape), seconds(tmp_path, *shape)) for _ in range(ROUNDS)]
            pooled, plain = map(statistics.median, zip(*rounds, strict=True))
            report(f"{name}: pool / host", pooled / plain, "x", note=f"{pooled:.2f} s, against {plain:.2f} s")
    pool.image.unlink()
