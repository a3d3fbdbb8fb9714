"""The programs that a machine gets from conda-forge, because Debian's are too old or missing.

Current agents need Node 22 or later, and GitHub has removed a field that Debian's gh asks for.
"""

import asyncio
import shlex
import tarfile
from collections.abc import Callable
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image.architecture import Architecture
from roost_vm.image.cache import remove_tree
from roost_vm.image.programs import run
from roost_vm.image.system import install_wheels

CHANNEL = "conda-forge"
PACKAGES = ("nodejs=26", "gh>=2.83", "uv")
PROGRAMS = ("gh", "node", "npm", "npx", "uv", "uvx")
INSTALLER = "py-rattler==0.28.0"
SCRIPT = Path(__file__).with_name("from_conda.py")
PREFIX = "/opt/conda-forge"
ARCHIVE = "programs.tar"
RECIPE = (1, PACKAGES, PREFIX)
# `npm install -g` then needs no sudo. Only this npm reads that file, and nvm refuses a prefix in ~/.npmrc.
LINK = f"""
ln -s {" ".join(f"{PREFIX}/bin/{name}" for name in PROGRAMS)} /usr/local/bin
echo 'prefix=${{HOME}}/.local' > {PREFIX}/lib/node_modules/npm/npmrc
echo 'prefix=/usr/local' > /root/.npmrc
"""


async def build_programs(
    architecture: Architecture, runtime: Path, channel: str, folder: Path, report: Callable[[str], None]
) -> None:
    """Leave `ARCHIVE` in `folder`, to be unpacked in a machine's root."""
    installer, tree = folder / "installer", folder / "tree"
    await install_wheels(architecture, runtime, [INSTALLER], installer)
    report(f"installing {', '.join(PACKAGES)}")
    # A folder that is run as a program is on its own module path.
    (installer / "__main__.py").write_bytes(SCRIPT.read_bytes())
    python = [*architecture.python(str(runtime)), "-B", str(installer)]
    try:
        await run([*python, channel, tree, PREFIX, *PACKAGES], doing="Installing Node, gh and uv from conda-forge")
    except RoostError as error:
        raise RoostError(f"{error} Try again, or name a mirror of that channel in ROOST_CONDA_MIRROR.") from None
    await asyncio.to_thread(_pack, tree, folder / ARCHIVE)
    remove_tree(installer)
    remove_tree(tree)


def install_script() -> str:
    """For a system that is set up from inside, as root."""
    python = "/tmp/installer/bin/python"
    return (
        f"python3 -m venv /tmp/installer && {python} -m pip install {INSTALLER} && "
        f"{shlex.join([python, '-c', SCRIPT.read_text(), CHANNEL, PREFIX, PREFIX, *PACKAGES])} && "
        f"rm -r /tmp/installer && {shlex.join(['sh', '-ec', LINK])}"
    )


def _pack(tree: Path, target: Path) -> None:
    def as_roots(member: tarfile.TarInfo) -> tarfile.TarInfo:
        """Whoever builds, and with whatever umask."""
        member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    with tarfile.open(target, "w") as archive:
        archive.add(tree, f".{PREFIX}", filter=as_roots)
