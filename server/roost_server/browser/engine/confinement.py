"""Where a browser runs: in bubblewrap, with none of the server's files, no network, and a cap on memory.

Playwright's driver runs inside too, since it reads and deletes whatever files Chromium names.
"""

import asyncio
import contextlib
import os
import platform
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from roost_harness.text import headline
from roost_server.browser.engine import door
from roost_vm.drivers.process import Process
from roost_vm.drivers.sandbox import outside, seccomp
from roost_vm.drivers.sandbox.bubblewrap import find_program, host_uid
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.layout import PYTHON, Bind, package_folder, shared_layout
from roost_vm.drivers.sandbox.usage import memory_bytes
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.programs import generations

if TYPE_CHECKING:
    from playwright.async_api import Playwright

PROXY_PORT = 1080
PROFILE, DOWNLOADS = "/tmp/profile", "/downloads"
ENVIRONMENT = {"HOME": "/tmp", "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
CHROMIUM_ETC = ("/etc/chromium", "/etc/chromium.d", "/etc/opt/chrome")
NODE_VARIABLE = "PLAYWRIGHT_NODEJS_PATH"
CPUS = 2
WATCH_SECONDS = 1


@dataclass(frozen=True)
class Cell:
    """One browser's confinement."""

    playwright: "Playwright"
    listener: socket.socket
    """It listens inside, on `PROXY_PORT` of every loopback address. Nothing else there leads out."""
    downloads: Path
    """Where the server sees `DOWNLOADS`. What is in it may be anything, such as a link."""
    process: Process
    watched_mib: int | None
    """The cap on memory, if no cgroup holds it."""

    async def outgrown(self) -> None:
        """Return once it has more memory than it may, or raise `OSError` once it has gone. The caller ends it."""
        if self.watched_mib is None:
            await asyncio.Event().wait()
            return
        if not (inside := await asyncio.to_thread(generations, self.process.pid)):
            raise ProcessLookupError
        while await asyncio.to_thread(memory_bytes, Path(f"/proc/{inside[0][0].pid}/root")) <= self.watched_mib << 20:
            await asyncio.sleep(WATCH_SECONDS)


class Confinement:
    def __init__(self, state_dir: Path, memory_mib: int) -> None:
        self._memory_mib = memory_mib
        self._state_dir = state_dir
        self._node = os.environ.get(NODE_VARIABLE)
        self._starting = asyncio.Lock()

    async def obstacle(self, chromium: Path) -> str | None:
        """Why nothing can be confined here, as a trial shows."""
        if not shutil.which("bwrap"):
            return "The browser runs only in bubblewrap, which is missing. The operator can `apt install bubblewrap`."
        try:
            with _folder() as (folder, _):
                launcher = self._write_launcher(folder, chromium, "", Cgroups())
                trial = await asyncio.create_subprocess_exec(
                    launcher, "--version", stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
                )
                _, said = await trial.communicate()
        except (OSError, RoostError) as error:
            return f"The browser cannot be confined on this host, so it does not run: {error}"
        if trial.returncode == 0:
            return None
        reason = headline(said.decode(errors="replace"), 300)
        return (
            f"The browser runs only in bubblewrap, which does not work here ({reason}). The operator can run "
            "`scripts/allow-sandboxes` on Ubuntu, or run roost's container with --privileged."
        )

    @contextlib.asynccontextmanager
    async def cell(self, chromium: Path, preferences: str) -> AsyncIterator[Cell]:
        """Start Playwright in a new confinement, where `PROFILE` has these preferences. Leaving ends all in it."""
        async with contextlib.AsyncExitStack() as stack:
            folder, post = stack.enter_context(_folder())
            own = Cgroups.own()
            own.enable_controllers()
            cgroups = own.child(folder.name)
            stack.push_async_callback(cgroups.remove)
            cgroups.create(CPUS, self._memory_mib)
            playwright = await self._start(self._write_launcher(folder, chromium, preferences, cgroups))
            stack.push_async_callback(playwright.stop)
            process = Process(int((folder / "pid").read_text()))
            stack.push_async_callback(process.stop)
            listener = stack.enter_context(socket.socket(fileno=socket.recv_fds(post, 16, 1)[1][0]))
            listener.set_inheritable(False)
            post.close()
            watched_mib = None if cgroups.holds_memory_of(process.pid) else self._memory_mib
            yield Cell(playwright, listener, folder / "downloads", process, watched_mib)

    async def _start(self, launcher: Path) -> "Playwright":
        """Playwright takes its driver's program only from the environment."""
        from playwright.async_api import async_playwright

        async with self._starting:
            os.environ[NODE_VARIABLE] = str(launcher)
            try:
                return await async_playwright().start()
            except Exception as error:  # Playwright has no class for the death of its driver.
                raise UnavailableError("The browser did not start. The server's output says why.") from error
            finally:
                os.environ.pop(NODE_VARIABLE, None)
                os.environ.update({NODE_VARIABLE: self._node} if self._node else {})

    def _write_launcher(self, folder: Path, chromium: Path, preferences: str, cgroups: Cgroups) -> Path:
        """A script that stands in for Node.js, and runs the real one inside."""
        layout, uid = shared_layout(), host_uid(folder.name)
        driver = Path(package_folder("playwright") or "", "driver")
        node = Path(self._node or driver / "node")
        binds = [bind for bind in layout.binds if not bind.target.startswith("/opt/roost/")]
        for path in (driver, chromium.parent, *map(Path, CHROMIUM_ETC)):
            if path.exists() and not path.is_relative_to("/usr"):
                binds.append(Bind(path, str(path)))
        binds += [Bind(node, "/run/node"), Bind(Path(door.__file__), "/run/door.py")]
        binds += [Bind(folder / "door", "/run/door"), Bind(folder / "downloads", DOWNLOADS, writable=True)]

        argv = [find_program(), "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]
        argv += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--seccomp", "7"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        argv += ["--file", "8", f"{PROFILE}/Default/Preferences", "--file", "9", "/etc/passwd"]
        for index, bind in enumerate(binds):
            source = str(bind.source) if uid is None else outside.staged(index)
            argv += ["--bind" if bind.writable else "--ro-bind", source, bind.target]
        for cover in self._covers(binds):
            argv += ["--tmpfs", cover, "--remount-ro", cover]
        for target, text in layout.links.items():
            argv += ["--symlink", text, target]
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
        argv += [layout.links[PYTHON], "-I", "-S", "/run/door.py", "/run/door", str(PROXY_PORT), "/run/node"]
        if uid is not None:
            sources = [str(bind.source) for bind in binds]
            argv = [sys.executable, "-I", "-S", outside.__file__, str(uid), *sources, "--", *argv]
            for name in ("door", "downloads"):
                os.chown(folder / name, uid, uid)
        # In a session of its own, Ctrl-C reaches only the server, which then saves the profiles.
        argv = ["setsid", "env", "-i", *(f"{name}={value}" for name, value in ENVIRONMENT.items()), *argv]

        (folder / "seccomp").write_bytes(seccomp.program(platform.machine()))
        (folder / "preferences").write_text(preferences)
        (folder / "passwd").write_text(layout.files["/etc/passwd"])
        lines = ["#!/bin/sh", f"cd {shlex.quote(str(folder))} && echo $$ >pid || exit"]
        lines += [f"echo $$ 2>/dev/null >{shlex.quote(str(path / 'cgroup.procs'))}" for path in cgroups.paths]
        lines += [f'exec {shlex.join(argv)} "$@" 7<seccomp 8<preferences 9<passwd', ""]
        (launcher := folder / "node").write_text("\n".join(lines))
        launcher.chmod(0o700)
        return launcher

    def _covers(self, binds: list[Bind]) -> list[str]:
        """Where the state folder would show, as one in /usr/local does."""
        state = self._state_dir.resolve()
        sources = ((bind.source.resolve(), bind.target) for bind in binds)
        return [f"{target}/{state.relative_to(source)}" for source, target in sources if state.is_relative_to(source)]


@contextlib.contextmanager
def _folder() -> Iterator[tuple[Path, socket.socket]]:
    """A folder for one confinement, and the socket in it to which `door` sends the listener."""
    with (
        tempfile.TemporaryDirectory(prefix="roost-browser-", ignore_cleanup_errors=True) as name,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as post,
    ):
        Path(name, "downloads").mkdir()
        handle = os.open(name, os.O_PATH)
        try:
            post.bind(f"/proc/self/fd/{handle}/door")  # The folder's own path may be too long for a socket.
        finally:
            os.close(handle)
        post.setblocking(False)
        yield Path(name), post
