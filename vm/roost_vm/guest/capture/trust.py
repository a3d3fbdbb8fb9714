"""Has a machine's programs trust what the host does, and roost's own authority."""

import asyncio
import contextlib
import os
import signal

from roost_vm.errors import RoostError
from roost_vm.guest.capture import system_store
from roost_vm.guest.capture.peeking import ending
from roost_vm.guest.capture.runtime_files import write_file
from roost_vm.guest.guest import Guest
from roost_vm.link import Stream
from roost_vm.link.messages.egress import BUNDLE_VARIABLES, OfferAuthorities
from roost_vm.tasks import within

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
        mark = f"# roost {offer.digest}"
        last_line = f"{mark}\n".encode()
        async with self._applying:
            if offer.digest != self._digest and ending(self._space, system_store.BUNDLE, len(last_line)) == last_line:
                self._use_store(offer.digest)
            await stream.send(offer.digest != self._digest)
            if offer.digest == self._digest or not (authorities := await stream.receive(str)):
                return
            write_file(self._file, authorities)
            self._digest = None
            self._space.environment |= dict.fromkeys(BUNDLE_VARIABLES, str(self._file))
            if not (problem := await self._update_store(mark)):
                self._use_store(offer.digest)
            await stream.send(problem)

    def _use_store(self, digest: str) -> None:
        """It also has the authorities that the user adds."""
        self._space.environment |= dict.fromkeys(BUNDLE_VARIABLES, str(system_store.BUNDLE))
        self._digest = digest

    async def _update_store(self, mark: str) -> str:
        """Return why it failed, if it did."""
        argv = ["/bin/sh", "-c", _UPDATE, "sh", mark, *self._space.python, system_store.__file__, str(self._file)]
        with contextlib.ExitStack() as ends:
            reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            ends.callback(os.close, reader)
            ends.callback(os.close, writer)
            try:
                process = self._space.spawn(argv, stderr=writer, cwd="/")
                ends.callback(process.signal, signal.SIGKILL)
                status = await within(process.wait(), STORE_SECONDS)
                return os.read(reader, MAX_COMPLAINT_BYTES).decode(errors="replace") if status else ""
            except BlockingIOError:
                return f"status {status}"
            except TimeoutError:
                return f"not done in {STORE_SECONDS} s"
            except RoostError as error:
                return str(error)
