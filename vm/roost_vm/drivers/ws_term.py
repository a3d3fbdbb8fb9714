"""The `ws-term` driver: one terminal whose shell is at the far end of a ws-term agent's socket.

The agent sends raw output, which must not be parsed in the server. So a small sandbox keeps the screen, and gives
viewers all that they have on other machines.
"""

from collections.abc import Callable

import msgspec

from roost_vm.drivers.contract import Abilities, MachineSpec
from roost_vm.drivers.sandbox.driver import SOCKET, SandboxDriver
from roost_vm.drivers.sandbox.instance import Sandbox
from roost_vm.errors import UnavailableError

MEMORY_MIB = 256


class WsTermDriver(SandboxDriver):
    name = "ws-term"
    abilities = Abilities(
        sleeps=False,
        snapshots=False,
        checkpoints=False,
        isolated=False,
        sudo=False,
        agent=False,
        files=False,
        local=False,
    )

    def __init__(self, is_connected: Callable[[str], bool]) -> None:
        """`is_connected` says whether the agent of the machine with that id is."""
        super().__init__(guest=("roost_vm.guest.ws_term", "serve", SOCKET))
        self._is_connected = is_connected

    async def start(self, spec: MachineSpec) -> Sandbox:
        if not self._is_connected(spec.id):
            raise UnavailableError("The ws-term agent is not connected: start it with a new URL.")
        return await super().start(msgspec.structs.replace(spec, vcpus=1, memory_mib=MEMORY_MIB))

    async def find(self, spec: MachineSpec) -> None:
        """The agent's socket ended with the earlier server, so its screen is of no use."""
        if left := await super().find(spec):
            await left.stop()

    def is_outdated(self, spec: MachineSpec) -> bool:
        return False
