"""The processor architectures that images are built for, and what differs between them."""

import os
from dataclasses import dataclass

from roost_vm.errors import RoostError


@dataclass(frozen=True)
class Architecture:
    machine: str
    """The name that the kernel, QEMU and Firecracker use."""
    debian: str
    loader: str

    def libraries(self, system: str) -> str:
        return f"{system}/usr/lib/{self.machine}-linux-gnu"

    def python(self, system: str) -> list[str]:
        """The argv that runs the Python of the system tree at `system` on that tree's own libc, from any root."""
        libraries = self.libraries(system)
        loader = [f"{libraries}/{self.loader}", "--inhibit-cache", "--library-path", libraries]
        return [*loader, f"{system}/usr/bin/python3", "-I"]


X86_64 = Architecture("x86_64", "amd64", "ld-linux-x86-64.so.2")
AARCH64 = Architecture("aarch64", "arm64", "ld-linux-aarch64.so.1")
ARCHITECTURES = (X86_64, AARCH64)


def architecture_named(name: str | None = None) -> Architecture:
    """Look one up by either of its names. The default is this computer's."""
    name = name or os.uname().machine
    for architecture in ARCHITECTURES:
        if name in (architecture.machine, architecture.debian):
            return architecture
    known = " and ".join(architecture.machine for architecture in ARCHITECTURES)
    raise RoostError(f"There are no VM images for the architecture {name!r}, only for {known}.")
