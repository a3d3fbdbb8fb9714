"""Checkpoints of a VM that read only what its guest wrote, against the disk itself, and with a guest that errs."""

import asyncio
import functools
import os
from collections import Counter

import pytest

from roost_server.machines import storage
from roost_server.machines.disks import copies, tracking
from roost_server.machines.disks.checkpoints import Checkpoints
from roost_server.machines.lifecycle import last_count
from roost_server.machines.states import State
from roost_vm.link import Services
from roost_vm.link.messages.core import Sync
from roost_vm.link.messages.disk import MAX_REGIONS, CountWrites, Freeze, Region, Writes
from tests.support.clients.machines import sh
from tests.support.common.links import linked
from tests.support.hosts.vms import FIRECRACKER, PATIENCE_SECONDS, QEMU, check_disk, subject_on

MIB, BLOCK = 1 << 20, 4096
CHURN = """
churn() { while test ! -e /dev/shm/stop; do eval "$1"; done; }
head -c 3M /dev/urandom > /dev/shm/seed
churn 'n=$((RANDOM % 9)); rm -rf d$n; mkdir d$n; split -b 300K /dev/shm/seed d$n/; sync d$n/*' &
churn 'dd if=/dev/urandom of=direct bs=12K count=5 seek=$((RANDOM % 9999)) oflag=direct conv=notrunc' &
churn 'cat /dev/shm/seed >> big; sync big; fallocate -p -o $((RANDOM % 99))M -l 2M big; truncate -s "<99M" big' &
wait
"""


@pytest.fixture(autouse=True)
def without_reflinks(monkeypatch):
    async def refuse(image, target):
        return False

    monkeypatch.setattr(storage, "clone", refuse)


@pytest.fixture
def reads(monkeypatch):
    """For each copy, the ranges that it was told to read."""

    async def save(disk, place, earlier, changed=None):
        told.append(changed)
        return await real_save(disk, place, earlier, changed)

    told, real_save = [], copies.save
    monkeypatch.setattr(copies, "save", save)
    return told


def blocks_that_differ(image, other):
    """As `image` has them."""
    assert image.stat().st_size == other.stat().st_size
    with open(image, "rb") as one, open(other, "rb") as two:
        while (ours := one.read(MIB), theirs := two.read(MIB))[0]:
            if ours != theirs:
                pairs = ((ours[at : at + BLOCK], theirs[at : at + BLOCK]) for at in range(0, MIB, BLOCK))
                yield from (mine for mine, yours in pairs if mine != yours)


async def differences(image, place, scratch):
    await copies.load(place, scratch)
    return await asyncio.to_thread(lambda: set(blocks_that_differ(image, scratch)))


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU])
async def test_checkpoints_equal_the_disk_under_writes_and_discards_and_across_sleeps(
    driver, start_server, reads, monkeypatch, tmp_path
):
    async def update(image, *rest):
        size = await real_update(image, *rest)
        await storage.copy(image, frozen)
        return size

    async def take(name):
        await user.post("/api/v1/machine/checkpoints", {"name": name})
        return Checkpoints(machine).place_of(name)

    real_update, frozen, loaded = copies.update, tmp_path / "frozen", tmp_path / "loaded"
    monkeypatch.setattr(copies, "update", update)
    patience = {"boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS, "idle_seconds": 3600}
    server = await start_server(driver=driver, memory_mib=512, disk_gib=2, **patience)
    user = await server.user()
    machine = await server.parts.machines.of(user.id)
    disk = machine.driver.disk_path(machine.record.spec())
    await sh(machine, "cat > churn; setsid flock churn bash churn >/dev/null 2>&1 </dev/null &", CHURN.encode())
    for name in ("first", "busy", "after a sleep"):
        if name == "after a sleep":
            await machine.sleep()
        await sh(machine, "rm -f direct; until test -e direct; do sleep 0.1; done")
        link, place = machine.link, await take(name)
        assert machine.link is link
        assert await differences(frozen, place, loaded) <= {bytes(BLOCK)}  # ext4 discards even while it is frozen.
        assert not await check_disk(loaded)
    await sh(machine, "touch /dev/shm/stop; flock churn rm -r d? big; sync")
    await machine.sleep()
    await machine.wake("for the last discards")
    await machine.sleep()
    assert not await differences(disk, await take("asleep"), loaded)
    assert [each is None for each in reads] == [True, False, False, False]

    await sh(machine, "echo later > file")
    await machine.restart()
    assert await differences(frozen, await take("after a boot"), loaded) <= {bytes(BLOCK)}
    assert (reads[-1], machine.state) == (None, State.AWAKE)

    await sh(machine, "echo unsynced >> file")
    link, made = machine.link, await user.post("/api/v1/machine/fork", {"name": "copy"})
    assert await sh(await server.parts.machines.of(user.id, made["id"]), "cat file") == "later\nunsynced\n"
    assert (reads[-1] is None, machine.link) == (False, link)
    await server.parts.machines.remove_user(user.id)
    for large in (frozen, loaded):
        large.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_a_guest_counts_what_changed_and_thaws_when_its_host_goes(driver, tmp_path):
    def digests():
        with open(machine.driver.disk_path(machine.spec), "rb") as disk:
            return [hash(piece) for piece in iter(lambda: disk.read(MIB), b"")]

    async with subject_on(driver, tmp_path) as machine:
        await machine.awake()
        await machine.sh("yes | head -c 20M > old; sync")
        before, old = await machine.link.call(CountWrites(), Writes), await asyncio.to_thread(digests)
        await machine.sh("yes no | head -c 9M > new; rm old; sync")
        await machine.sleep()
        await machine.awake()
        with machine.link.open(Freeze()) as stream:
            ranges = tracking.between(before, await stream.receive(Writes))
            new = await asyncio.to_thread(digests)
            await machine.in_background("touch waited")
            assert await machine.sh("ls") == "new"
            await machine.hang_up()
        counted = {mib for start, end in ranges for mib in range(start, end)}
        changed = {mib for mib, (one, other) in enumerate(zip(old, new, strict=True)) if one != other}
        assert changed <= counted
        assert 9 <= len(changed) <= len(counted) < 200
        await machine.awake()
        await machine.sh("touch thawed")


class Guest:
    """Counts what it is told to write. `faults` are what it says in place of the truth while frozen."""

    def __init__(self, disk):
        self.disk, self.tally, self.hits = disk, "one", Counter()
        self.faults = {}
        self.services = Services()
        self.services.call(Sync, lambda _: asyncio.sleep(0))
        self.services.call(CountWrites, lambda _: asyncio.sleep(0, self.count()))
        self.services.stream(Freeze, self.freeze)

    def write(self, mib):
        self.hits[mib] += 1
        with open(self.disk, "r+b") as disk:
            disk.seek(mib * MIB)
            disk.write(os.urandom(BLOCK))

    def count(self):
        return Writes(self.tally, frozenset(Region(mib, mib + 1, hits) for mib, hits in self.hits.items()), True)

    async def freeze(self, _, stream):
        self.write(0)
        await stream.send(self.faults.get("count", self.count()))
        await stream.receive(None)
        await stream.send(self.faults.get("held", True))

    async def save(self, how):
        places = self.disk.with_name("checkpoints")
        (place := places / str(len(list(places.glob("*"))))).mkdir(parents=True)
        if await how(self.disk, place, copies.closest(places.iterdir())):
            assert not await differences(self.disk, place, self.disk.with_name("loaded"))
        return place

    async def save_running(self):
        return await self.save(functools.partial(tracking.save_running, self.link))


@pytest.fixture
async def guest(tmp_path):
    (disk := tmp_path / "disk.img").write_bytes(os.urandom(4 * MIB))
    guest = Guest(disk)
    async with linked(guest.services) as (guest.link, _):
        yield guest


async def test_all_is_read_for_a_new_tally_and_once_a_week(guest, reads, monkeypatch):
    await guest.save_running()
    guest.write(2)
    await guest.save_running()
    guest.write(3)
    guest.tally, guest.hits = "two", Counter()
    await guest.save_running()
    monkeypatch.setattr(tracking, "TRUST_SECONDS", 0)
    await guest.save_running()
    assert reads == [None, [(2, 3)], None, None]


async def test_a_count_at_sleep_is_void_once_the_disk_is_written(guest, reads):
    await guest.save_running()
    guest.write(1)
    await last_count.take(guest.link, guest.disk)
    await guest.save(tracking.save_at_rest)
    await last_count.take(guest.link, guest.disk)
    guest.write(2)
    await guest.save(tracking.save_at_rest)
    assert reads == [None, [(1, 2)], None]


@pytest.mark.parametrize(
    "faults",
    [
        {"held": False},
        {"count": Writes("another", frozenset(), True)},
        {"count": Writes("one", frozenset([Region(-1, 1, 1)]), True)},
        {"count": Writes("one", frozenset(Region(0, 1, hits) for hits in range(MAX_REGIONS + 1)), True)},
    ],
    ids=["thawed early", "lost count", "before the disk", "too many regions"],
)
async def test_a_guest_in_doubt_gives_no_copy(guest, faults):
    guest.faults = faults
    assert not os.listdir(await guest.save_running())


async def test_a_guest_of_an_older_roost_gives_no_copy(guest, tmp_path):
    (place := tmp_path / "place").mkdir()
    async with linked(Services()) as (link, _):
        assert await tracking.save_running(link, guest.disk, place, None) is None
