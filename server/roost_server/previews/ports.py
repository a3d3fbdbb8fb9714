"""A machine's ports as the host sees them: which ones listen, and connecting to one."""

import asyncio
import contextlib

from roost_server.http.feed import Feed, FeedEvent
from roost_server.machines.machine import Machine
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, Stream
from roost_vm.link.messages.ports import Connected, ConnectPort, ListeningPort, PortReport, WatchPorts
from roost_vm.tasks import within

CONNECT_SECONDS = 90  # The guest waits for a service that is starting.
REPORT_GAP_SECONDS = 0.25  # However fast a guest sends reports, pages hear of them no faster.
MAX_REPORT_BYTES = 64 * 1024


class PortsChanged(FeedEvent, tag="ports.changed"):
    machine_id: str
    ports: list[ListeningPort]
    opened: list[int]


async def connect(link: Link, port: int) -> Stream:
    """A TCP connection to a port on the machine's own loopback. The caller closes it."""
    with contextlib.ExitStack() as failing:
        stream = failing.enter_context(link.open(ConnectPort(port)))
        with contextlib.suppress(TimeoutError):
            if await within(stream.receive(Connected, MAX_REPORT_BYTES), CONNECT_SECONDS):
                failing.pop_all()
                return stream
        raise UnavailableError(f"The machine did not connect to its port {port}. Try again.")


class Ports:
    """Keeps each machine's last report while it sleeps, since its servers will be there again when it wakes."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._reports: dict[str, list[ListeningPort]] = {}

    def of(self, machine: Machine) -> list[ListeningPort]:
        return [] if machine.state in ("off", "failed") else self._reports.get(machine.id, [])

    async def follow(self, machine: Machine, link: Link, cold: bool) -> None:
        if not machine.abilities.files:
            return
        if cold:
            self._reports[machine.id] = []
        with contextlib.suppress(RoostError), link.open(WatchPorts()) as stream:
            while report := await stream.receive(PortReport, MAX_REPORT_BYTES):
                # After a restart of the server, what listens already is no news.
                before = {each.port for each in self._reports.get(machine.id, report.ports)}
                self._reports[machine.id] = report.ports
                opened = [each.port for each in report.ports if each.port not in before]
                self._feed.publish(machine.user_id, PortsChanged(machine.id, report.ports, opened))
                self._feed.changed(machine.user_id, "/api/v1/ports")
                await asyncio.sleep(REPORT_GAP_SECONDS)
