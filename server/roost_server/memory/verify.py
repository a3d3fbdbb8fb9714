"""Checking a guest's bundle with a git that can reach nothing: no network, none of the host's files, and limits."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from typing import IO

from roost_vm.errors import ConflictError, RoostError, UnavailableError

log = logging.getLogger(__name__)

VERIFY_SECONDS = 60
MEMORY_KIB = 1024 * 1024
AT_ONCE = 4
NOBODY = 65534
DAMAGED, BEHIND = 10, 11
_SCRIPT = f"""
ulimit -v {MEMORY_KIB} && ulimit -t {VERIFY_SECONDS} && git init --quiet --bare --template= . || exit 1
head=$1 && shift
git index-pack --stdin --strict --threads=1 && git rev-list --objects --quiet "$head^{{commit}}" || exit {DAMAGED}
for earlier; do git merge-base --is-ancestor "$earlier" "$head" || exit {BEHIND}; done
"""
_SANDBOX = (
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/usr", "/usr", "--dev", "/dev"),
    *(word for name in ("/bin", "/lib", "/lib64") for word in ("--ro-bind-try", name, name)),
    *("--tmpfs", "/scratch", "--chdir", "/scratch"),
)


class Verifier:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._confinement: Sequence[str] | None = None

    async def verify(self, bundle: IO[bytes], head: str, earlier: Sequence[str]) -> None:
        """Raise unless the bundle holds the whole history of `head` as `main`, with every `earlier` commit in it."""
        header = f"# v2 git bundle\n{head} refs/heads/main\n\n".encode()
        bundle.flush()
        if os.pread(bundle.fileno(), len(header), 0) != header:
            raise RoostError("The push is not a whole git bundle of main, so it was not saved.")
        os.lseek(bundle.fileno(), len(header), os.SEEK_SET)
        async with self._turns:
            status = await _run([*await self._confined(), "sh", "-c", _SCRIPT, "sh", head, *earlier], bundle.fileno())
        os.lseek(bundle.fileno(), 0, os.SEEK_SET)
        if status == BEHIND:
            raise ConflictError("The saved memory has commits that this push lacks. Run `memory sync`.")
        if status == DAMAGED:
            raise RoostError("The pushed bundle is damaged, so it was not saved. Run `git -C /memory fsck`.")
        if status:
            raise UnavailableError("The server could not check the bundle. Its operator should check that git works.")

    async def _confined(self) -> Sequence[str]:
        if not self._confinement:  # A trial that failed is made again: the cause may have passed.
            bubblewrap = shutil.which("bwrap")
            if bubblewrap and await _run([bubblewrap, *_SANDBOX, "true"], None) == 0:
                self._confinement = [bubblewrap, *_SANDBOX]
            elif self._confinement is None:
                log.warning("bubblewrap does not work here, so the git that checks memory bundles has only limits")
                self._confinement = []
        return self._confinement or ()


async def _run(argv: Sequence[str], stdin: int | None) -> int:
    """Run in an empty folder and, if the server is root, as nobody."""
    with tempfile.TemporaryDirectory(prefix="roost-git-") as folder:
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            argv = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *argv]
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL if stdin is None else stdin,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=folder,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"},
            start_new_session=True,
        )
        try:
            return await asyncio.wait_for(process.wait(), VERIFY_SECONDS)
        except TimeoutError:
            raise UnavailableError(f"Checking the bundle took over {VERIFY_SECONDS} s, so it was not saved.") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
