"""Has a machine's programs trust what the host does, and roost's own authority."""

import asyncio
import contextlib
import os
import signal

from roost_vm.errors import RoostError
from roost_vm.guest.capture import system_store
from roost_vm.guest.capture.runtime_files import write_file
from roost_vm.guest.guest import Guest
from roost_vm.link import Stream
from roost_vm.link.messages.egress import BUNDLE_VARIABLES, OfferAuthorities

STORE_SECONDS = 45
MAX_COMPLAINT_BYTES = 200

# In a sandbox the store's folder is a link to one that is not there yet.
_UPDATE = f"""
mark=$1; shift
grep -qsxF "$mark" {system_store.BUNDLE} && exit
mkdir -p "$(readlink -m {system_store.FOLDER})"
[ -w {system_store.FOLDER} ] || become="sudo -n"
exec $become "$@" "$mark"
"""


class Trust:
    def __init__(self, guest: Guest) -> None:
        self._space = guest.space
        self._file = guest.runtime_dir / "authorities.pem"
        self._digest: str | None = None
        self._applying = asyncio.Lock()

    async def serve(self, offer: OfferAuthorities, stream: Stream) -> None:
        async with self._applying:
            await stream.send(offer.digest != self._digest)
            if offer.digest == self._digest or not (authorities := await stream.receive(str)):
                return
            write_file(self._file, authorities)
            self._digest = None
            self._space.environment |= dict.fromkeys(BUNDLE_VARIABLES, str(self._file))
            if not (problem := await self._update_store(f"# roost {offer.digest}")):
                # That one also has the authorities that the user adds.
                self._space.environment |= dict.fromkeys(BUNDLE_VARIABLES, str(system_store.BUNDLE))
                self._digest = offer.digest
            await stream.send(problem)

    def _bundle_ends_with(self, line: bytes) -> bool:
        """Spares the usual boot two programs. Wherever the user's links lead, nothing that is read gets out."""
        with contextlib.suppress(OSError):
            path = self._space.root / system_store.BUNDLE.relative_to("/")
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", buffering=0) as bundle:
                bundle.seek(-len(line), os.SEEK_END)
                return bundle.read(len(line)) == line
        return False

    async def _update_store(self, mark: str) -> str:
        """Return why it failed, if it did."""
        if self._bundle_ends_with(f"{mark}\n".encode()):
            return ""
        argv = ["/bin/sh", "-c", _UPDATE, "sh", mark, *self._space.python, system_store.__file__, str(self._file)]
        with contextlib.ExitStack() as ends:
            reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            ends.callback(os.close, reader)
            ends.callback(os.close, writer)
            try:
                process = self._space.spawn(argv, stderr=writer, cwd="/")
                ends.callback(process.signal, signal.SIGKILL)
                status = await asyncio.wait_for(process.wait(), STORE_SECONDS)
                return os.read(reader, MAX_COMPLAINT_BYTES).decode(errors="replace") if status else ""
            except BlockingIOError:
                return f"status {status}"
            except TimeoutError:
                return f"not done in {STORE_SECONDS} s"
            except RoostError as error:
                return str(error)
