"""Installs packages of a conda channel in a folder. Run as a script, by a Python that has py-rattler.

Usage: from_conda.py CHANNEL FOLDER FINAL_FOLDER PACKAGE...
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler  # type: ignore[import-not-found]


async def install(channel: str, folder: str, final_folder: str, *packages: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as cache:
        records = await rattler.solve(
            [channel],
            packages,
            gateway=rattler.Gateway(cache_dir=Path(cache, "lists")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            folder,
            cache_dir=Path(cache, "packages"),
            alternative_target_prefix=final_folder,
            execute_link_scripts=False,
            show_progress=False,
        )


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors have no common class.
        sys.exit(f"ERROR: {' '.join(str(error).split())}")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
