"""The system disk, which init runs from: Debian's Python, the wheels that guest code imports, modules and Docker."""

import asyncio
import importlib.metadata
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image import docker, layout
from roost_vm.image.architecture import Architecture
from roost_vm.image.cache import remove_tree
from roost_vm.image.debian import Debian
from roost_vm.image.disks import make_read_only_disk
from roost_vm.image.modules import Modules
from roost_vm.image.programs import output_of, run, together

PACKAGES = ("python3", "python3-pip-whl", "busybox-static", "e2fsprogs", "libstdc++6")
KEPT = (
    "usr/bin/python3*",
    "usr/bin/busybox",
    "usr/sbin/e2fsck",
    "usr/lib/python3.*",
    "usr/lib/*-linux-gnu/*.so*",
    "usr/lib/ld-linux*",
    "usr/lib64",
    "usr/share/python-wheels",
)
RUNTIME_RECIPE = (1, PACKAGES, KEPT)
DISTRIBUTIONS = (
    "agent-client-protocol",
    "anthropic",
    "chardet",
    "click",
    "msgspec",
    "openai",
    "pillow",
    "pyghostty",
    "pyyaml",
    "tzdata",
    "uvloop",
    "webencodings",
)
"""What guest and harness code may import. A VM gets the versions that the server itself has."""
SITE_PACKAGES = "usr/lib/python3/dist-packages"
MOUNT_POINTS = ("dev", "proc", "sys", "run", "tmp", "etc", layout.CODE[1:], layout.SKILLS[1:])


async def build_runtime(debian: Debian, folder: Path, report: Callable[[str], None]) -> None:
    """Leave a tree with Python in `folder`. It also runs on the host, to install wheels and compile for the guest."""
    unpacked = folder / "unpacked"
    await debian.extract(unpacked, PACKAGES, report)
    for path in [path for pattern in KEPT for path in unpacked.glob(pattern)]:
        target = folder / path.relative_to(unpacked)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    remove_tree(unpacked)
    for name in ("bin", "lib", "lib64"):
        (folder / name).symlink_to(f"usr/{name}")
    [library] = folder.glob("usr/lib/python3.*")
    (library / "sitecustomize.py").unlink()  # a link into /etc, which in a machine is the user's
    try:
        await output_of(*debian.architecture.python(str(folder)), "-B", "-c", "")
    except RoostError as error:
        raise RoostError(
            f"{error} To build for another architecture, run `sudo apt-get install qemu-user-static arch-test`."
        ) from None
    report("compiling Python's library")
    await compile_python(debian.architecture, folder, library)


async def compile_python(architecture: Architecture, runtime: Path, folder: Path) -> None:
    """A read-only disk cannot cache bytecode later, and its sources never change, so they need no check."""
    options = ["-q", "-f", "-s", str(folder), "--invalidation-mode", "unchecked-hash"]
    await run([*architecture.python(str(runtime)), "-B", "-m", "compileall", *options, folder], doing="Compiling")


def installed_versions(roots: Iterable[str]) -> list[str]:
    """`name==version` for each of `roots` and for everything they need, as installed beside this code."""
    versions: dict[str, str] = {}
    waiting = list(roots)
    while waiting:
        name = re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", waiting.pop(), maxsplit=1)[0]).lower()
        if name in versions:
            continue
        try:
            distribution = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            continue  # needed only on another platform
        versions[name] = distribution.version
        waiting += [each for each in distribution.requires or () if not re.search(r"\bextra\s*==", each)]
    return sorted(f"{name}=={version}" for name, version in versions.items())


async def install_wheels(architecture: Architecture, runtime: Path, names: Iterable[str], target: Path) -> None:
    """Install `names` for the guest's Python with Debian's pip, which reads the host's pip settings."""
    names = list(names)
    target.mkdir(parents=True)
    constraints = target / "constraints.txt"
    constraints.write_text("\n".join(installed_versions(names)))
    [pip] = runtime.glob("usr/share/python-wheels/pip-*.whl")
    options = ["--quiet", "--no-input", "--no-compile", "--only-binary=:all:", "--disable-pip-version-check"]
    environment = {"PIP_ROOT_USER_ACTION": "ignore", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}
    if (index := os.environ.get("UV_DEFAULT_INDEX")) and "PIP_INDEX_URL" not in os.environ:
        environment["PIP_INDEX_URL"] = index
    python = [*architecture.python(str(runtime)), "-B"]
    await run(
        [*python, pip / "pip", "install", *options, "--target", target, "--constraint", constraints, *names],
        doing="Installing Python packages for the guest",
        env=environment,
    )
    constraints.unlink()
    await compile_python(architecture, runtime, target)


async def build_system(
    debian: Debian, runtime: Path, kernel: Path, folder: Path, report: Callable[[str], None]
) -> None:
    """`runtime` and `kernel` are the folders of those parts."""
    tree = folder / "tree"
    shutil.copytree(runtime, tree, symlinks=True, ignore=shutil.ignore_patterns("python-wheels"))
    report("installing wheels")
    await together(
        install_wheels(debian.architecture, runtime, DISTRIBUTIONS, tree / SITE_PACKAGES),
        docker.install(debian, tree, report),
    )
    await asyncio.to_thread(Modules(kernel / "modules").install_on_demand, tree)
    (tree / SITE_PACKAGES / "roost.pth").write_text(f"{layout.CODE}/lib\n")
    for mount_point in MOUNT_POINTS:
        (tree / mount_point).mkdir(parents=True)
    report("making the disk")
    await make_read_only_disk(tree, folder / "system")
    remove_tree(tree)
