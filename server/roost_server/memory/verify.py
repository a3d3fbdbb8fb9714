"""Checking and joining bundles with a git that can reach nothing: no network, none of the host's files, and limits."""

import asyncio
import contextlib
import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO

from roost_vm.errors import ConflictError, RoostError, UnavailableError
from roost_vm.link.messages.memory import bundle_header
from roost_vm.tasks import within

log = logging.getLogger(__name__)

VERIFY_SECONDS = 60
MEMORY_KIB = 1024 * 1024
AT_ONCE = 4
NOBODY = 65534
DAMAGED, BEHIND = 10, 11
LACKING = "The saved memory has commits that this push lacks. Run `memory sync`."
_START = f"""
ulimit -v {MEMORY_KIB} && ulimit -f {2 * MEMORY_KIB} && ulimit -t {VERIFY_SECONDS} || exit 1
git init --quiet --template= . || exit 1
known() {{ tar --extract --ignore-zeros --no-same-owner --blocking-factor=512 --file -; }}
"""
_VERIFY = f"""{_START}
head=$1 base=$2 && shift 2
[ -z "$base" ] || known <&1 || exit 1
pack=$(git index-pack --stdin --fix-thin --strict --threads=1) || exit {DAMAGED}
git rev-list --objects --quiet "$head^{{commit}}" --not $base -- || exit {DAMAGED}
for earlier; do git merge-base --is-ancestor "$earlier" "$head" || exit {BEHIND}; done
tar --create --blocking-factor=1 --file - .git/objects/pack/pack-"${{pack#pack?}}".*
"""
_JOIN = f"""{_START}
known || exit 1
head=$1 other=${{2:-$1}}
if git merge-base --is-ancestor "$head" "$other"; then head=$other
elif ! git merge-base --is-ancestor "$other" "$head"; then
    git config user.name "roost agent" && git config user.email agent@roost.invalid || exit 1
    git checkout --quiet --detach "$head" || exit 1
    git -c merge.default=union merge --message "Merge the saved memory" --allow-unrelated-histories "$other" >&2 ||
        {{ git add --all --force && git commit --no-edit >&2; }} || exit 1
    head=$(git rev-parse HEAD)
fi
printf '# v2 git bundle\\n%s refs/heads/main\\n\\n' "$head"
echo "$head" | git pack-objects --revs --stdout --delta-base-offset --threads=1 --window-memory=128m --quiet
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

    async def verify(
        self, bundle: IO[bytes], head: str, earlier: Sequence[str], history: IO[bytes], base: str | None = None
    ) -> None:
        """Raise unless the bundle holds all of `head` as `main`, with every `earlier` commit in its history.

        Its objects are added to `history`, a row of tars that only this git reads. That starts empty or, for a bundle
        that needs `base`, has all of that commit.
        """
        header = bundle_header(head, base)
        bundle.flush()
        if os.pread(bundle.fileno(), len(header), 0) != header:
            raise RoostError("The push is not a whole git bundle of main, so it was not saved.")
        status = await self._git(_VERIFY, [head, base or "", *earlier], bundle, len(header), history)
        if status == BEHIND:
            raise ConflictError(LACKING)
        if status == DAMAGED:
            raise RoostError("The pushed bundle is damaged, so it was not saved. Run `git -C /memory fsck`.")
        if status:
            raise UnavailableError("The server could not check the bundle. Its operator should check that git works.")

    async def join(self, history: IO[bytes], heads: Sequence[str], bundle: IO[bytes]) -> str:
        """Write a whole bundle of one head or two, merged as a machine would if need be, and return its head."""
        status = await self._git(_JOIN, heads, history, 0, bundle)
        if status or not (head := re.search(rb"\n([0-9a-f]{40}) ", os.pread(bundle.fileno(), 100, 0))):
            raise UnavailableError("The server could not make a bundle. Its operator should check that git works.")
        return head[1].decode()

    async def _git(self, script: str, arguments: Sequence[str], given: IO[bytes], start: int, output: IO[bytes]) -> int:
        given.seek(start)
        output.seek(0)
        async with self._turns:
            argv = [*await self._confined(), "sh", "-c", script, "sh", *arguments]
            status = await _run(argv, given.fileno(), output.fileno())
        given.seek(0)
        output.seek(0)
        return status

    async def _confined(self) -> Sequence[str]:
        if not self._confinement:  # A trial that failed is made again: the cause may have passed.
            bubblewrap = shutil.which("bwrap")
            if bubblewrap and await _run([bubblewrap, *_SANDBOX, "true"]) == 0:
                self._confinement = [bubblewrap, *_SANDBOX]
            elif self._confinement is None:
                log.warning("bubblewrap does not work here, so the git that checks memory bundles has only limits")
                self._confinement = []
        return self._confinement or ()


async def _run(argv: Sequence[str], stdin: int = subprocess.DEVNULL, stdout: int = subprocess.DEVNULL) -> int:
    """Run in an empty folder and, if the server is root, as nobody."""
    with tempfile.TemporaryDirectory(prefix="roost-git-") as folder:
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            argv = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *argv]
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"},
            start_new_session=True,
        )
        try:
            return await within(process.wait(), VERIFY_SECONDS)
        except TimeoutError:
            raise UnavailableError(f"Checking the bundle took over {VERIFY_SECONDS} s, so it was not saved.") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
