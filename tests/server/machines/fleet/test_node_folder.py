"""Which disk a node gives a machine."""

import pytest

from roost_server.machines.fleet.node_folder import NodeFolder, prune
from roost_server.store.folder import FolderStore
from roost_vm.drivers.nomad.chunks import upload
from roost_vm.errors import ConflictError, RoostError


class Node:
    """Run `one` was saved here, and run `two` then did work that was not."""

    async def fill(self, folder):
        self.node_folder, self.store = NodeFolder(folder / "machines/m"), FolderStore(folder / "store").under("m")
        self.disk = self.node_folder.folder / "disk.img"
        async with self.node_folder.locked():
            assert not await self.node_folder.provide(self.disk, None, "one", None, self.store)
            self.disk.write_text("saved")
            self.manifest = upload(self.disk, self.store, set())
            assert await self.provide("one", "two")
            self.node_folder.mark(unsaved=True)
            self.disk.write_text("unsaved")
        return self

    async def provide(self, last_run, run):
        return await self.node_folder.provide(self.disk, last_run, run, self.manifest, self.store)


@pytest.fixture
async def node(tmp_path):
    return await Node().fill(tmp_path)


async def test_unsaved_work_is_kept_even_after_runs_that_the_gateway_never_heard_of(node):
    assert await node.provide("two", "lost")
    assert await node.provide("two", "three")
    assert (node.disk.read_text(), node.node_folder.label().unsaved) == ("unsaved", True)


async def test_a_disk_that_ran_elsewhere_since_is_replaced_and_its_work_set_aside(node):
    assert not await node.provide("elsewhere", "four")
    assert (node.disk.read_text(), (node.node_folder.folder / "fenced").read_text()) == ("saved", "unsaved")


async def test_a_reset_leaves_no_disk(node):
    assert not await node.node_folder.provide(node.disk, None, "three", None, node.store)
    assert [path.name for path in node.node_folder.folder.iterdir()] == ["holding-v1.json"]


async def test_a_copy_that_cannot_be_fetched_or_used_loses_nothing(node):
    with pytest.raises(RoostError, match="another driver's"):
        await node.node_folder.provide(node.node_folder.folder / "files", "two", "three", node.manifest, node.store)
    node.store.clear()
    with pytest.raises(RoostError, match="missing or damaged"):
        await node.provide("elsewhere", "four")
    assert await node.provide("two", "five")
    assert node.disk.read_text() == "unsaved"


async def test_pruning_spares_what_is_unsaved_recent_or_in_use(node):
    machines = node.node_folder.folder.parent
    assert await prune(machines, 0) == ([], ["m"])
    node.node_folder.mark(unsaved=False)
    assert await prune(machines, 3600) == ([], [])
    async with node.node_folder.locked():
        assert await prune(machines, 0) == ([], [])
        with pytest.raises(ConflictError):
            await node.node_folder.locked(seconds=0).__aenter__()
    assert await prune(machines, 0) == (["m"], [])
    assert not node.node_folder.folder.exists()
