"""A snapshot is resumed only if it is whole, current and unused. Anything else means a cold boot."""

import json
import shutil

import pytest

from roost_vm.drivers.contract import SnapshotError
from roost_vm.errors import RoostError


def write_into(path):
    with path.open("r+b") as file:
        file.write(b"x")


def replace_with_copy(path):
    shutil.copy2(path, path.with_suffix(".copy"))
    path.with_suffix(".copy").replace(path)


def edit_manifest(folder, **changes):
    manifest = folder.snapshot / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


HARM = {
    "disk written to": (lambda folder: write_into(folder.disk), "disk changed"),
    "disk replaced": (lambda folder: folder.disk.unlink() or folder.disk.touch(), "disk changed"),
    "memory written to": (lambda folder: write_into(folder.snapshot / "memory"), "damaged"),
    "memory replaced": (lambda folder: replace_with_copy(folder.snapshot / "memory"), "damaged"),
    "state lost": (lambda folder: (folder.snapshot / "state").unlink(), "damaged"),
    "manifest cut": (lambda folder: (folder.snapshot / "manifest.json").write_text('{"vmm'), "damaged"),
    "all lost": (lambda folder: shutil.rmtree(folder.snapshot), "missing"),
    "other VMM": (lambda folder: edit_manifest(folder, vmm="Firecracker 1.16.1"), "made by Firecracker 1.16.1"),
    "other format": (lambda folder: edit_manifest(folder, version=99), "another version of roost"),
    "other files": (lambda folder: edit_manifest(folder, files={}), "another version of roost"),
    "system disk lost": (lambda folder: folder.pinned()["system"].unlink(), "read-only disk"),
}


@pytest.mark.parametrize("harm", HARM)
async def test_an_unsound_snapshot_is_refused_with_the_reason_and_dropped(fake_host, harm):
    driver, (do, reason) = await fake_host.asleep(), HARM[harm]
    do(fake_host.folder)
    with pytest.raises(SnapshotError, match=reason):
        await driver.resume(fake_host.spec)
    assert not driver.is_suspended(fake_host.spec)
    assert not fake_host.folder.snapshot.exists()
    assert "/snapshot/load" not in dict(fake_host.requests())


async def test_a_snapshot_is_resumed_only_once(fake_host):
    driver = await fake_host.asleep()
    await (await driver.resume(fake_host.spec)).stop()
    with pytest.raises(SnapshotError, match="resumed already"):
        await driver.resume(fake_host.spec)


async def test_a_failed_load_gives_the_vmms_reason_and_a_cold_boot_works(fake_host):
    driver = await fake_host.asleep()
    fake_host.fail("fail-load")
    with pytest.raises(SnapshotError, match=r"could not be loaded.*checksum is wrong"):
        await driver.resume(fake_host.spec)
    await (await driver.start(fake_host.spec)).stop()


@pytest.mark.parametrize(
    ("fault", "reason"), [("fail-save", "No space left"), ("link-as-snapshot", "not a plain file")]
)
async def test_a_failed_save_leaves_nothing_to_resume(fake_host, fault, reason):
    driver = await fake_host.driver()
    instance = await driver.start(fake_host.spec)
    fake_host.fail(fault)
    with pytest.raises(RoostError, match=reason):
        await instance.suspend()
    await instance.stop()
    assert not driver.is_suspended(fake_host.spec)
    assert {path.name for path in fake_host.spec.folder.iterdir()} <= {"disk.img", "disk.lock", "console.log"}


async def test_unused_memory_takes_no_space(fake_host):
    await fake_host.asleep()
    saved = (fake_host.folder.snapshot / "memory").stat()
    assert saved.st_blocks * 512 < saved.st_size / 10


async def test_a_cold_boot_drops_the_snapshot(fake_host):
    driver = await fake_host.asleep()
    instance = await driver.start(fake_host.spec)
    assert not driver.is_suspended(fake_host.spec)
    await instance.stop()
