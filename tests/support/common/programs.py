"""Programs that slow suites and benchmarks need and Debian lacks, installed from conda-forge on first use."""

import fcntl
import re
import shutil
import subprocess

import pytest

from roost_server.settings import cache_dir


def conda_program(package, program):
    """The path of `program`: the one on PATH, or else the one in that conda-forge package."""
    if found := shutil.which(program):
        return found
    prefix = cache_dir() / "test-programs" / re.sub(r"\W+", "-", package)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / program).exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{program} is not on PATH, and there is no micromamba to install it with")
            install = ["micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", package]
            subprocess.run(install, check=True, stdin=subprocess.DEVNULL)
    return str(prefix / "bin" / program)
