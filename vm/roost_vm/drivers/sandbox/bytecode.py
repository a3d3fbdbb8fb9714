"""Writes the bytecode that a sandbox cannot, since it sees Python's files read-only and would compile at each boot."""

import asyncio
import compileall
import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from roost_vm.drivers.sandbox.layout import GUEST_PACKAGES, package_folder

LIBRARIES = ("anthropic", "openai", "pyghostty", "yaml")


def compile_guest_code() -> str:
    """Return the digest of the code."""
    digest = hashlib.sha256()
    for folder in filter(None, map(package_folder, GUEST_PACKAGES)):
        if os.access(folder, os.W_OK):
            compileall.compile_dir(folder, quiet=2)
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


async def compile_libraries() -> None:
    """pip has done this, and uv has not. It takes seconds, so the caller does not wait for it."""
    folders = [folder for folder in map(package_folder, LIBRARIES) if folder and os.access(folder, os.W_OK)]
    if await asyncio.to_thread(_are_compiled, folders):
        return
    # The imports reach what these libraries need. Their own files come last, so an interrupted run is taken up again.
    script = f"import compileall, sys, {', '.join(LIBRARIES)}; [compileall.compile_dir(each) for each in sys.argv[1:]]"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-c", script, *folders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _are_compiled(folders: list[Path]) -> bool:
    sources = (source for folder in folders for source in folder.rglob("*.py"))
    return all(os.path.exists(importlib.util.cache_from_source(str(source))) for source in sources)
