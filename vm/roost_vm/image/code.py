"""The two small disks: roost's own guest code, and the skills."""

import hashlib
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from roost_vm.errors import RoostError
from roost_vm.image import layout
from roost_vm.image.architecture import Architecture
from roost_vm.image.cache import remove_tree
from roost_vm.image.disks import make_read_only_disk
from roost_vm.image.profile import Profile
from roost_vm.image.system import compile_python

PACKAGES = ("roost_vm", "roost_harness")
NEEDED_FROM_IMAGE = ("__init__.py", "architecture.py", "layout.py")


class File(NamedTuple):
    content: bytes
    executable: bool = False


Files = Mapping[str, File]
"""By relative path. They are read once, so that a disk holds exactly what its recipe was computed from."""


def guest_code() -> Files:
    files: dict[str, File] = {}
    for package in PACKAGES:
        files |= read_folder(_package_folder(package), f"{package}/")
    return {name: file for name, file in files.items() if not _is_for_the_host(name)}


def _is_for_the_host(name: str) -> bool:
    in_image = name.startswith("roost_vm/image/") and name.removeprefix("roost_vm/image/") not in NEEDED_FROM_IMAGE
    return in_image or name.startswith("roost_vm/drivers/")


def skills_of(profile: Profile) -> Files:
    """A profile's skill replaces, as a whole, the built-in skill of the same name."""
    added = read_folder(profile.skills) if profile.skills else {}
    replaced = {name.partition("/")[0] for name in added}
    built_in = read_folder(_package_folder("roost_harness") / "skills/builtin")
    return {name: file for name, file in built_in.items() if name.partition("/")[0] not in replaced} | added


def read_folder(folder: Path, prefix: str = "") -> dict[str, File]:
    try:
        return {
            f"{prefix}{path.relative_to(folder)}": File(path.read_bytes(), bool(path.stat().st_mode & 0o100))
            for path in folder.rglob("*")
            if path.is_file() and not {"__pycache__", ".git"} & set(path.relative_to(folder).parts)
        }
    except OSError as error:
        raise RoostError(f"Cannot read {error.filename} for the image: {error.strerror}.") from None


def fingerprint(files: Files) -> list[tuple[str, str, bool]]:
    return [(name, hashlib.sha256(file.content).hexdigest(), file.executable) for name, file in sorted(files.items())]


async def build_code(architecture: Architecture, runtime: Path, files: Files, folder: Path) -> None:
    tree = folder / "tree"
    write_folder(files, tree / "lib")
    (tree / Path(layout.SYSTEM).relative_to(layout.CODE)).mkdir()
    await compile_python(architecture, runtime, tree / "lib")
    await make_read_only_disk(tree, folder / "code")
    remove_tree(tree)


async def build_skills(files: Files, folder: Path) -> None:
    write_folder(files, folder / "tree")
    await make_read_only_disk(folder / "tree", folder / "skills")
    remove_tree(folder / "tree")


def write_folder(files: Files, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        path.chmod(0o755 if file.executable else 0o644)


def _package_folder(package: str) -> Path:
    found = importlib.util.find_spec(package)
    assert found is not None
    assert found.origin is not None
    return Path(found.origin).parent
