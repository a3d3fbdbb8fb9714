"""Which machine gets the spare disk, over a fake Firecracker."""

import shutil
import types

import msgspec
import pytest

pytestmark = pytest.mark.e2e


async def with_spare(host):
    driver = await host.driver()
    driver.spare.workshop.path.mkdir(parents=True)
    driver.spare.workshop.disk.write_text("spare")
    await driver.spare.put(driver.spare.path(await driver.images.get(), host.spec.disk_gib, "contents"))
    return driver


async def first_bytes(host, driver, name, **changes):
    spec = msgspec.structs.replace(host.spec, folder=host.spec.folder.with_name(name), **changes)
    await (await driver.start(spec)).stop()
    with driver.disk_path(spec).open("rb") as disk:
        return disk.read(16).rstrip(b"\0").decode()


async def test_it_goes_to_one_new_machine_of_its_image_and_size(fake_host):
    assert await first_bytes(fake_host, await fake_host.driver(), "old") == "root v1"
    driver = await with_spare(fake_host)
    assert await first_bytes(fake_host, driver, "old") == "root v1"
    assert await first_bytes(fake_host, driver, "larger", disk_gib=2) == "root v1"
    assert await first_bytes(fake_host, await fake_host.driver("v2"), "upgraded") == "root v2"
    assert await first_bytes(fake_host, driver, "new") == "spare"
    assert await first_bytes(fake_host, driver, "next") == "root v1"


async def test_it_is_made_only_with_room_to_spare_and_kept_with_less(fake_host, monkeypatch):
    driver = await with_spare(fake_host)
    image = await driver.images.get()

    def has_room(roots):
        free = types.SimpleNamespace(free=roots * image.root.stat().st_blocks * 512)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: free)
        return driver.spare.has_room(image)

    assert [has_room(3), has_room(4)] == [False, True]
    driver.spare.disks()[0].unlink()
    assert [has_room(7), has_room(8)] == [False, True]
