"""The runner: what a Nomad job starts on a node, to run one machine there on the gateway's orders."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from roost_server.machines.drivers.offered import Drivers
from roost_server.machines.fleet.lent_store import LentStore
from roost_server.machines.fleet.node_folder import NodeFolder
from roost_server.machines.lifecycle.attach import attach, shut_down
from roost_vm.drivers.contract import Driver, Instance, MachineSpec, SnapshotError
from roost_vm.drivers.nomad import chunks
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError, Pipe, Services, Stream
from roost_vm.link.messages import fleet as messages
from roost_vm.link.stream import decode
from roost_vm.tasks import Tasks, first_of, within

T = TypeVar("T")

LAST_ORDERS_SECONDS = 20
"""How long a runner that Nomad wants gone waits for a gateway that is not there."""
FAREWELL_SECONDS = 30
NO_GUEST = "The machine was not running when the server found it."
NO_SNAPSHOTS = "A sandbox in a fleet does not stay in memory while it sleeps."


class Runner:
    """Hand each connection to `serve` until `finished` returns, then call `close`."""

    def __init__(self, identity: messages.Identity, drivers: Drivers, machines_dir: Path) -> None:
        self.unwanted = asyncio.Event()
        """Set this when Nomad asks the task to end."""
        self._drivers = drivers
        self._machines_dir = machines_dir
        self._held = contextlib.AsyncExitStack()
        self._tasks = Tasks()
        self._steps: dict[str, asyncio.Task[Any]] = {}
        self._place: tuple[Driver, MachineSpec] | None = None
        self._instance: Instance | None = None
        self._stored: set[str] = set()
        self._link: Link | None = None
        self._dismissed = asyncio.Event()
        self._services = services = Services()
        services.call(messages.Identify, lambda _: asyncio.sleep(0, identity))
        services.stream(messages.Prepare, self._serve_prepare)
        services.call(messages.Boot, lambda request: self._once("boot", lambda: self._boot(request)))
        services.stream(messages.OpenGuest, self._serve_guest)
        services.call(messages.Watch, lambda _: self._watch())
        services.call(messages.WatchNode, lambda _: self.unwanted.wait())
        services.call(messages.Halt, self._serve_halt)
        services.call(messages.Save, lambda request: self._once("save", lambda: self._save(request)))
        services.call(messages.Leave, self._leave)

    async def serve(self, pipe: Pipe) -> None:
        link = self._link = await Link.answer(pipe, self._services)
        try:
            await link.closed()
        finally:
            self._link = None
            link.close()

    async def finished(self) -> None:
        await first_of(self._dismissed.wait(), self._abandoned())
        if self._link:
            with contextlib.suppress(TimeoutError):
                await within(self._link.closed(), FAREWELL_SECONDS)

    async def _abandoned(self) -> None:
        await self.unwanted.wait()
        while True:
            if self._link:
                await self._link.closed()
            await asyncio.sleep(LAST_ORDERS_SECONDS)
            if self._link is None:
                return

    async def close(self) -> None:
        """A guest that still runs is shut down, and its disk stays on this node, unsaved."""
        await self._tasks.close()
        await self._shut_down()
        await self._held.aclose()

    async def _once(self, name: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """A step outlasts the connection that asked for it, and asking again joins it."""
        if name not in self._steps:
            self._steps[name] = self._tasks.spawn(work(), name)
        try:
            result: T = await asyncio.shield(self._steps[name])
        except OSError as error:
            raise UnavailableError(f"The node reported an error: {error.strerror or error}.") from None
        except LinkLostError as error:  # The guest's link: the gateway would take it for its own, and ask for ever.
            raise UnavailableError(str(error)) from None
        return result

    async def _serve_prepare(self, request: messages.Prepare, stream: Stream) -> None:
        record = await stream.receive_record(messages.MAX_MANIFEST_BYTES)
        if record is not None:
            manifest = decode(record, messages.Manifest | None)
            await stream.send(await self._once("prepare", lambda: self._prepare(request, manifest)))

    async def _prepare(self, request: messages.Prepare, manifest: messages.Manifest | None) -> bool:
        node_folder = NodeFolder(self._machines_dir / request.machine_id)
        sizes = request.vcpus, request.memory_mib, request.disk_gib, request.profile
        spec = MachineSpec(request.machine_id, node_folder.folder, *sizes)
        driver = await self._drivers.ready(request.driver)
        await self._held.enter_async_context(node_folder.locked())
        if orphan := await driver.find(spec):
            await orphan.stop()
        self._stored = manifest.digests if manifest else set()
        store = LentStore(request.access)
        newest = await node_folder.provide(driver.disk_path(spec), request.last_run, request.run, manifest, store)
        self._place = driver, spec
        return newest

    def _prepared(self) -> tuple[Driver, MachineSpec]:
        if self._place is None:
            raise RoostError("The runner never got the machine's disk.")
        return self._place

    async def _boot(self, request: messages.Boot) -> str | None:
        driver, spec = self._prepared()
        NodeFolder(spec.folder).mark(unsaved=True)
        objection = None
        if request.resume:
            try:
                if not driver.abilities.snapshots:
                    raise SnapshotError(NO_SNAPSHOTS)
                self._instance = await driver.resume(spec)
                return None
            except SnapshotError as error:
                objection = str(error)
        self._instance = await driver.start(spec)
        # The gateway allows a guest that it has resumed only a short while to answer.
        link, _ = await attach(self._instance, Services(), request.seconds)
        link.close()
        await link.closed()
        return objection

    async def _after(self, *names: str) -> None:
        """Wait for those of these steps that have begun. A new server may ask for more while they still run."""
        if begun := [self._steps[name] for name in names if name in self._steps]:
            await asyncio.wait(begun)

    async def _serve_guest(self, _: messages.OpenGuest, stream: Stream) -> None:
        await self._after("boot")
        if self._instance is None or "halt" in self._steps:
            raise UnavailableError(NO_GUEST)
        pipe = await self._instance.connect()

        async def inward() -> None:
            async for data in stream:
                pipe.write(data)
                await pipe.drain()

        async def outward() -> None:
            while data := await pipe.read():
                await stream.write(data)

        with contextlib.closing(pipe), contextlib.suppress(OSError):
            await first_of(inward(), outward())

    async def _watch(self) -> str:
        await self._after("boot")
        return await self._instance.wait() if self._instance and "halt" not in self._steps else NO_GUEST

    async def _serve_halt(self, request: messages.Halt) -> None:
        if request.snapshot:
            await self._once("halt", self._suspend)
        else:  # This may follow a snapshot that failed.
            await self._after("prepare", "boot", "halt")
            await self._once("stop", lambda: self._stop(request.grace_seconds))

    async def _suspend(self) -> None:
        if self._instance and self._prepared()[0].abilities.snapshots:
            await self._instance.suspend()
            self._instance = None
        await self._shut_down()

    async def _stop(self, grace_seconds: float) -> None:
        if self._instance:
            await self._instance.stop(grace_seconds)
            self._instance = None

    async def _shut_down(self) -> None:
        if self._instance:
            with contextlib.suppress(RoostError):
                link, _ = await attach(self._instance, Services(), FAREWELL_SECONDS)
                await shut_down(self._instance, link)
            await self._stop(0)

    async def _save(self, request: messages.Save) -> messages.Manifest:
        driver, spec = self._prepared()
        store = LentStore(request.access)
        return await asyncio.to_thread(chunks.upload, driver.disk_path(spec), store, self._stored)

    async def _leave(self, request: messages.Leave) -> None:
        if request.saved and self._place:
            NodeFolder(self._place[1].folder).mark(unsaved=False)
        self._dismissed.set()
