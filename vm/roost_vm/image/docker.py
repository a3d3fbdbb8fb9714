"""Docker, from Debian's packages. It lies on the system disk, so every machine has it and none holds a copy."""

from collections.abc import Callable
from pathlib import Path, PurePath

from roost_vm.image import layout
from roost_vm.image.architecture import Architecture
from roost_vm.image.cache import remove_tree
from roost_vm.image.debian import Debian

PACKAGES = ("docker.io", "docker-cli", "docker-buildx", "docker-compose", "nftables")
PROGRAMS = {
    "docker": "usr/bin/docker",
    "docker-buildx": "usr/libexec/docker/cli-plugins/docker-buildx",
    "docker-compose": "usr/libexec/docker/cli-plugins/docker-compose",
    "dockerd": "usr/sbin/dockerd",
    "docker-init": "usr/bin/tini-static",
    "docker-proxy": "usr/sbin/docker-proxy",
    "containerd": "usr/bin/containerd",
    "containerd-shim-runc-v2": "usr/bin/containerd-shim-runc-v2",
    "runc": "usr/sbin/runc",
}
"""They need only libraries that apt needs too, and so run on the user's own."""
FIREWALL = {"iptables": "xtables-nft-multi", "ip6tables": "xtables-nft-multi", "nft": "nft"}
"""These bring their libraries, and so run in any root that has the system disk, init's included."""
LIBRARIES = (
    *(f"lib{name}.so*" for name in ("mnl", "nftnl", "nftables", "xtables", "jansson", "gmp", "edit", "bsd", "md")),
    *("libnetfilter_conntrack.so*", "libnfnetlink.so*", "xtables"),
)
LAUNCHER = """#!{system}/usr/bin/busybox sh
export XTABLES_LIBDIR={folder}/lib/xtables
exec {libraries}/{loader} --inhibit-cache --library-path {folder}/lib:{libraries} --argv0 {name} \\
    {folder}/lib/{program} "$@"
"""
RECIPE = (PACKAGES, PROGRAMS, FIREWALL, LIBRARIES, LAUNCHER)


async def install(debian: Debian, tree: Path, report: Callable[[str], None]) -> None:
    """Add `layout.DOCKER` to the system tree at `tree`."""
    folder = tree / PurePath(layout.DOCKER).relative_to(layout.SYSTEM)
    unpacked = tree.with_name("docker-packages")
    await debian.extract(unpacked, PACKAGES, report)
    for name in ("bin", "lib"):
        (folder / name).mkdir(parents=True)
    for name, path in PROGRAMS.items():
        (unpacked / path).rename(folder / "bin" / name)
    libraries = [path for pattern in LIBRARIES for path in unpacked.glob(f"usr/lib/*-linux-gnu/{pattern}")]
    for file in (*libraries, *{unpacked / "usr/sbin" / program for program in FIREWALL.values()}):
        file.rename(folder / "lib" / file.name)
    for name, program in FIREWALL.items():
        (folder / "bin" / name).write_text(_launcher(debian.architecture, name, program))
        (folder / "bin" / name).chmod(0o755)
    remove_tree(unpacked)


def _launcher(architecture: Architecture, name: str, program: str) -> str:
    places = {"system": layout.SYSTEM, "folder": layout.DOCKER, "libraries": architecture.libraries(layout.SYSTEM)}
    return LAUNCHER.format(name=name, program=program, loader=architecture.loader, **places)
