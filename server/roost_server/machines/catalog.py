"""Makes the drivers that come with roost from the server's settings."""

from roost_server.machines.drivers import Drivers
from roost_server.machines.settings import MachineSettings
from roost_server.settings import Settings
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.drivers.sandbox.layout import package_folder


def make_drivers(settings: Settings) -> Drivers:
    chosen = settings.section(MachineSettings)
    harness = package_folder("roost_harness")
    drivers = Drivers(chosen.driver or "sandbox")
    drivers.add("sandbox", lambda: SandboxDriver(harness and harness / "skills"))
    return drivers
