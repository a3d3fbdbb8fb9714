"""Programs that slow suites and benchmarks need and Debian lacks, installed on first use."""

import fcntl
import re
import shutil
import subprocess
import sys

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


def python_program(requirement):
    """A folder for PYTHONPATH with that package of PyPI, apart from roost's own libraries."""
    folder = cache_dir() / "test-programs" / re.sub(r"\W+", "-", requirement)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", draft, requirement]
            subprocess.run(install, check=True, stdin=subprocess.DEVNULL)
            draft.rename(folder)
    return folder


def npm_package(name, version):
    """The path of that package's archive."""
    folder = cache_dir() / "test-programs"
    packed = folder / f"{name.removeprefix('@').replace('/', '-')}-{version}.tgz"
    if not packed.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["npm", "pack", "--silent", f"{name}@{version}"], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
    return packed
