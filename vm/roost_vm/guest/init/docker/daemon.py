"""Docker's daemon: init listens on its socket, and starts it only when somebody connects."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Mapping
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.guest.children import Process
from roost_vm.guest.init import ids, limits
from roost_vm.guest.init.docker import trust
from roost_vm.guest.init.space import SYSTEM_PATH, SealedSpace
from roost_vm.image import layout
from roost_vm.tasks import Tasks, within

FOLDER = Path(layout.RUNTIME, "docker")
LOG = "/var/log/docker.log"
DATA = "/var/lib/docker"
STOP_SECONDS = 20
"""The daemon gives its containers 10 of them."""
RESTORE_SECONDS = 300
"""After a boot, the longest that visits to closed ports are held for a daemon that does not answer."""
ATTEMPTS = 3
"""It gives up on a containerd that is slow to start, as on a busy host. A crash, too, is worth another start."""
REFUSE_SECONDS = 2
"""One command makes several requests, and a daemon that has just failed is not started again for each."""

# It gets the listening socket as standard input, and hands it on as systemd would.
_START = f"""
mv -f {LOG} {LOG}.1
exec 3<&0 </dev/null >{LOG} 2>&1
echo {limits.CONTROLLERS} > /sys/fs/cgroup/cgroup.subtree_control
mkdir -p {trust.MOUNT_POINT}
LISTEN_PID=$$ LISTEN_FDS=1 exec dockerd --host fd://
"""
# A Docker that the user has installed under systemd is systemd's to start.
_HAS_RESTARTS = f"""
[ -e {layout.SYSTEMD_MARKER} ] && [ -e /usr/lib/systemd/system/docker.service ] && exit 1
grep -qsE '"RestartPolicy":."Name":"(always|unless-stopped|on-failure)"' {DATA}/containers/*/hostconfig.json
"""
# Programs that the user has installed come before roost's copies.
_ENVIRONMENT: Mapping[str, str] = {"HOME": "/root", "PATH": f"{FOLDER}/bin:{SYSTEM_PATH}:{layout.DOCKER}/bin"}


class Daemon:
    def __init__(self, space: SealedSpace) -> None:
        self._space = space
        self._tasks = Tasks()
        self._process: Process | None = None
        self._restoring = False
        trust.install(FOLDER, space.python)
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._listener.bind(layout.DOCKER_SOCKET)
        os.chown(layout.DOCKER_SOCKET, ids.THEIR_ROOT, ids.THEIR_USER)
        os.chmod(layout.DOCKER_SOCKET, 0o660)
        self._listener.listen(socket.SOMAXCONN)

    def start(self, provisioned: asyncio.Event) -> None:
        """Serve the socket, and bring back the containers that have a restart policy. It needs the user's disk.

        They wait for `provisioned`, before which the host may still mark a fork's containers as not to be started.
        """
        self._restoring = os.path.lexists(f"{self._space.root}{DATA}")
        self._tasks.spawn(self._serve(provisioned))

    def is_restoring(self) -> bool:
        """Whether containers are still to come back after the boot."""
        return self._restoring

    async def stop(self) -> None:
        """Have it stop its containers in their own way. Signalled along with its helpers, it could not."""
        await self._tasks.close()
        if self._process and self._process.status is None:
            os.kill(self._process.pid, signal.SIGTERM)
            with contextlib.suppress(TimeoutError):
                await within(self._process.wait(), STOP_SECONDS)
        self._listener.close()

    async def _serve(self, provisioned: asyncio.Event) -> None:
        if self._restoring:
            await self._restore(provisioned)
        while True:
            await self._wanted()
            await self._run()

    async def _restore(self, provisioned: asyncio.Event) -> None:
        with contextlib.suppress(RoostError):
            if await self._spawn(_HAS_RESTARTS).wait() == 0:
                self._tasks.spawn(self._ping(provisioned))
                return
        self._restoring = False

    async def _ping(self, provisioned: asyncio.Event) -> None:
        """Be the first user. The daemon answers once it has started the containers."""
        with contextlib.suppress(OSError):
            async with asyncio.timeout(RESTORE_SECONDS):
                await provisioned.wait()
                reader, writer = await asyncio.open_unix_connection(layout.DOCKER_SOCKET)
                with contextlib.closing(writer):
                    writer.write(b"GET /_ping HTTP/1.0\r\n\r\n")
                    await reader.read(1)
        self._restoring = False

    async def _wanted(self) -> None:
        loop, waiting = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._listener.fileno(), waiting.set)
        try:
            await waiting.wait()
        finally:
            loop.remove_reader(self._listener.fileno())

    def _spawn(self, script: str, stdin: int | None = None) -> Process:
        return self._space.spawn(["/bin/sh", "-c", script], stdin=stdin, cwd="/", env=_ENVIRONMENT, as_root=True)

    async def _run(self) -> None:
        try:
            for _ in range(ATTEMPTS):
                self._process = self._spawn(_START, self._listener.fileno())
                if (status := await self._process.wait()) == 0:
                    return
            reason = f"Docker's daemon ended with status {status}. {LOG} says why. Mend that and retry."
        except RoostError as error:
            reason = str(error)
        await self._refuse(reason)

    async def _refuse(self, reason: str) -> None:
        """Tell those who wait, who would otherwise wait for ever."""
        answer = f"HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{reason}\n"
        with contextlib.suppress(OSError):  # which a timeout is
            async with asyncio.timeout(REFUSE_SECONDS):
                while True:
                    await self._wanted()
                    self._tasks.spawn(_answer(self._listener.accept()[0], answer.encode()))


async def _answer(connection: socket.socket, answer: bytes) -> None:
    loop = asyncio.get_running_loop()
    connection.setblocking(False)
    with connection, contextlib.suppress(OSError):
        async with asyncio.timeout(REFUSE_SECONDS):
            await loop.sock_recv(connection, 2**16)
            await loop.sock_sendall(connection, answer)
