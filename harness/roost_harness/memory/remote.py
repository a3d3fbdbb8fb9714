"""`git-remote-roost`: the helper that git runs for `roost::memory`, which carries bundles over the link."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

from roost_vm.errors import RoostError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.local import host_link
from roost_vm.link.messages.memory import AskHead, FetchBundle, PushBundle, bundle_header

MAIN = "refs/heads/main"
CHUNK_BYTES = 256 * 1024


def _git(*arguments: str | Path, given: str = "", output: IO[bytes] | int = subprocess.PIPE) -> str:
    done = subprocess.run(["git", *arguments], input=given, stdout=output, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise RoostError(f"git {arguments[0]} failed: {' '.join(done.stderr.split())}")
    return (done.stdout or "").strip()


def _contains(head: str, commit: str) -> bool:
    return subprocess.run(["git", "merge-base", "--is-ancestor", commit, head], capture_output=True).returncode == 0


async def _fetch(link: Link, bundle: Path) -> None:
    with link.open(FetchBundle()) as stream, open(bundle, "wb") as file:
        async for data in stream:
            file.write(data)
    _git("bundle", "unbundle", bundle)


async def _push(link: Link, bundle: Path, refspec: str, saved: str | None) -> None:
    """Send what follows the saved head, or else everything."""
    source, _, target = refspec.removeprefix("+").partition(":")
    if target != MAIN or not source or _git("rev-parse", source) != _git("rev-parse", MAIN):
        raise RoostError("Only the branch main is saved, and it cannot be deleted.")
    head = _git("rev-parse", MAIN)
    base = saved if saved and _contains(head, saved) else None
    with open(bundle, "wb", buffering=0) as packed:
        packed.write(bundle_header(head, base))
        wanted = f"{head}\n^{base}\n" if base else f"{head}\n"
        _git("pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "-q", given=wanted, output=packed)
    with link.open(PushBundle(head, bundle.stat().st_size, base)) as stream, open(bundle, "rb") as file:
        while data := file.read(CHUNK_BYTES):
            await stream.write(data)
        if not await stream.receive(bool):
            raise LinkLostError("The host did not confirm the push.")


async def _converse(bundle: Path) -> None:
    """See gitremote-helpers(7). Fetches and pushes come in batches that an empty line ends."""
    async with host_link() as link:
        batch: list[str] = []
        head: str | None = None
        for line in sys.stdin:
            command, _, argument = line.strip().partition(" ")
            if command == "capabilities":
                print("fetch\npush\n", flush=True)
            elif command == "list":
                head = await link.call(AskHead(), str | None)
                print(f"{head} {MAIN}\n@{MAIN} HEAD\n" if head else "", flush=True)
            elif command:
                batch.append(argument if command == "push" else "")
            elif not batch:
                return
            else:
                if "" in batch:
                    await _fetch(link, bundle)
                for refspec in filter(None, batch):
                    await _push(link, bundle, refspec, head)
                    print(f"ok {MAIN}")
                print(flush=True)
                batch.clear()


def main() -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="memory-") as folder:
            asyncio.run(_converse(Path(folder, "bundle")))
    except RoostError as error:
        sys.exit(f"memory: {error}")


if __name__ == "__main__":
    main()
