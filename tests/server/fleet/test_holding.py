"""Which disk a node gives a machine."""

import pytest

from roost_server.fleet.holding import Holding, prune
from roost_server.store.objects import FolderStore
from roost_vm.drivers.nomad.chunks import upload
from roost_vm.errors import ConflictError, RoostError


class Node:
    """Run `one` was saved here, and run `two` then did work that was not."""

    async def fill(self, folder):
        self.holding, self.store = Holding(folder / "machines/m"), FolderStore(folder / "store").shelf("m")
        self.disk = self.holding.folder / "disk.img"
        async with self.holding.locked():
            assert not await self.holding.provide(self.disk, None, "one", None, self.store)
            self.disk.write_text("saved")
            self.manifest = upload(self.disk, self.store, set())
            assert await self.provide("one", "two")
            self.holding.mark(unsaved=True)
            self.disk.write_text("unsaved")
        return self

    async def provide(self, last_run, run):
        return await self.holding.provide(self.disk, last_run, run, self.manifest, self.store)


@pytest.fixture
async def node(tmp_path):
    return await Node().fill(tmp_path)


async def test_unsaved_work_is_kept_even_after_runs_that_the_gateway_never_heard_of(node):
    assert await node.provide("two", "lost")
    assert await node.provide("two", "three")
    assert (node.disk.read_text(), node.holding.label().unsaved) == ("unsaved", True)


async def test_a_disk_that_ran_elsewhere_since_is_replaced_and_its_work_set_aside(node):
    assert not await node.provide("elsewhere", "four")
    assert (node.disk.read_text(), (node.holding.folder / "fenced").read_text()) == ("saved", "unsaved")


async def test_a_reset_leaves_no_disk(node):
    assert not await node.holding.provide(node.disk, None, "three", None, node.store)
    assert [path.name for path in node.holding.folder.iterdir()] == ["holding-v1.json"]


async def test_a_copy_that_cannot_be_fetched_or_used_loses_nothing(node):
    with pytest.raises(RoostError, match="another driver's"):
        await node.holding.provide(node.holding.folder / "files", "two", "three", node.manifest, node.store)
    node.store.clear()
    with pytest.raises(RoostError, match="missing or damaged"):
        await node.provide("elsewhere", "four")
    assert await node.provide("two", "five")
    assert node.disk.read_text() == "unsaved"


async def test_pruning_spares_what_is_unsaved_recent_or_in_use(node):
    machines = node.holding.folder.parent
    assert await prune(machines, 0) == ([], ["m"])
    node.holding.mark(unsaved=False)
    assert await prune(machines, 3600) == ([], [])
    async with node.holding.locked():
        assert await prune(machines, 0) == ([], [])
        with pytest.raises(ConflictError):
            await node.holding.locked(seconds=0).__aenter__()
    assert await prune(machines, 0) == (["m"], [])
    assert not node.holding.folder.exists()
