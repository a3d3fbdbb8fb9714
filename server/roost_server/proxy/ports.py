"""Takes a machine's connection to another port than 443, and tunnels or refuses it by the name that it was made to."""

import contextlib

from roost_server.accounts.active import ActiveUsers
from roost_server.allowance import Allowance
from roost_server.egress.log import EgressLog
from roost_server.egress.names import checked_port, parse_host
from roost_server.egress.refusals import note_failure
from roost_server.egress.tunnel import Tunnels
from roost_server.machines.machine import Machine
from roost_server.proxy.explanations import explain
from roost_vm.errors import ForbiddenError, RoostError
from roost_vm.link import Stream
from roost_vm.link.messages.egress import Connect


class OtherPorts:
    """Nothing here is read, and so no secret is put in."""

    def __init__(self, users: ActiveUsers, tunnels: Tunnels, log: EgressLog, connections: Allowance) -> None:
        self._users = users
        self._tunnels = tunnels
        self._log = log
        self._connections = connections

    async def serve(self, machine: Machine, request: Connect, stream: Stream) -> None:
        tunnel = None
        try:
            async with self._users.while_active(machine.user_id), contextlib.AsyncExitStack() as held:
                host = self._take_place(machine, request, held)
                admitted = self._tunnels.admitted(machine.user_id, host, request.port, machine.id)
                tunnel = await held.enter_async_context(admitted)
                await tunnel.carry(stream, machine.touch)
        except RoostError as error:
            if tunnel or not await explain(stream, error):
                stream.reset(error)

    def _take_place(self, machine: Machine, request: Connect, held: contextlib.AsyncExitStack) -> str:
        """Count the connection against the machine's limit, and return its host."""
        host, port = "", checked_port(request.port)
        try:
            if not request.host:
                raise ForbiddenError(
                    f"roost refused a connection to port {port} of an address that stands for no name. Connect by "
                    "name. If you did, the machine has reached its limit of names: restart it."
                )
            host = parse_host(request.host)
            held.enter_context(self._connections.take(machine.id))
        except RoostError as error:
            with self._log.entry(machine.user_id, host, machine.id, "refused", port) as entry:
                note_failure(entry, error)
            raise
        return host
