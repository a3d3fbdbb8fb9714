"""Makes the drivers that come with roost from the server's settings."""

from roost_server.machines.drivers import Drivers
from roost_server.machines.settings import MachineSettings
from roost_server.settings import Settings
from roost_server.vms.drivers import make_firecracker, make_qemu, profiles
from roost_vm.drivers.kvm import kvm_is_usable
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.drivers.sandbox.layout import package_folder


def default_driver(settings: Settings) -> str:
    return settings.section(MachineSettings).driver or ("firecracker" if kvm_is_usable() else "sandbox")


def make_sandbox() -> SandboxDriver:
    harness = package_folder("roost_harness")
    return SandboxDriver(harness and harness / "skills" / "builtin")


def make_drivers(settings: Settings) -> Drivers:
    drivers = Drivers(default_driver(settings), lambda: profiles(settings).names())
    drivers.add("firecracker", lambda: make_firecracker(settings))
    drivers.add("qemu", lambda: make_qemu(settings))
    drivers.add("sandbox", make_sandbox)
    return drivers
