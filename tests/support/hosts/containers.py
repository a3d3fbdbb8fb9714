"""What tests of the container driver share: an image unpacked once, and a server's user who is not root."""

import atexit
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from roost_server.machines import storage
from roost_server.settings import cache_dir
from roost_vm import linux
from roost_vm.drivers.container import ids
from roost_vm.drivers.container.layers import FOLDER_NAME, Layers
from roost_vm.image.builder import Images

CHECKOUT = Path(__file__).parents[3]
NOBODY = 65534
SUBORDINATE = 3_000_000


@functools.cache
def shared_images():
    return Images(cache_dir())


async def with_layers(state_dir):
    """Return the state folder, with links to the large layers, which spares a test the seconds of unpacking them."""
    images = shared_images()
    root, (system, *_) = await images.root_archive(), await images.guest_disks()

    async def unpack(folder):
        await Layers(folder).of_archive(root)
        await Layers(folder).of_disk(system, "/usr")

    if os.geteuid() == 0:
        await images.cache.fill(shared := images.cache.entry("layers", (root.name, system.name)), unpack)
    else:  # The cache could not delete files of subordinate ids.
        await unpack(shared := _until_exit())
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (state_dir / FOLDER_NAME).mkdir(exist_ok=True)
    for layer in shared.iterdir():
        if not (link := state_dir / FOLDER_NAME / layer.name).exists():
            link.symlink_to(layer)
    return state_dir


@functools.cache
def _until_exit():
    folder = Path(tempfile.mkdtemp(prefix="roost-layers-"))
    atexit.register(subprocess.run, [*ids.as_keeper(), "rm", "-rf", folder], check=True)
    return folder


@pytest.fixture
async def container_state(tmp_path_factory):
    """A state folder for a server with containers. Ask for it before the server, which then stops first."""
    yield (folder := await with_layers(tmp_path_factory.mktemp("c") / "state"))
    await storage.remove(folder)


async def as_nobody(home):
    """The start of a command that runs as a user who has subordinate ids, the folder `home` and a built image.

    The ids are granted in a mount namespace of the command's own, so the host's tables stay as they are.
    """
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    images = shared_images()
    await images.root_archive(), await images.guest_disks()
    (cache := home / "cache/images").mkdir(parents=True)
    for entry in images.cache._leases:
        (cache / entry.name).symlink_to(entry)
    if (generation := images.cache.folder / "generation").exists():
        (cache / generation.name).symlink_to(generation)
    (home / "ids").write_text(f"nobody:{SUBORDINATE}:65536\n")
    for folder in (home, cache.parent, cache):
        os.chown(folder, NOBODY, NOBODY)
    return [sys.executable, __file__, str(home)]


def _become_nobody(home, argv):
    linux.unshare(linux.NEW_MOUNTS)
    linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    for table in ("/etc/subuid", "/etc/subgid"):
        linux.mount(str(home / "ids"), table, flags=linux.BIND)
    needed = [path.resolve() for path in (CHECKOUT, Path(sys.base_prefix), cache_dir(), home)]
    trees = {path: linux.copy_mounts(str(path)) for path in needed}
    for path, tree in trees.items():  # Folders above these that only root may enter are covered with open ones.
        for above in reversed(path.parents):
            if above.exists() and not above.stat().st_mode & 0o001:
                linux.mount("tmpfs", str(above), "tmpfs", options="mode=755")
        path.mkdir(parents=True, exist_ok=True)
        linux.attach(tree, str(path))
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)
    own = {"HOME": str(home), "ROOST_CACHE_DIR": str(home / "cache"), "XDG_CONFIG_HOME": str(home / "config")}
    os.execve(argv[0], argv, os.environ | own)


if __name__ == "__main__":
    _become_nobody(Path(sys.argv[1]), sys.argv[2:])
