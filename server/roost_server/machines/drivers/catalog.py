"""Makes the drivers that come with roost from the server's settings."""

import importlib.util

from roost_server.machines.drivers.offered import Drivers
from roost_server.machines.drivers.vms import make_firecracker, make_images, make_qemu, profiles
from roost_server.machines.settings import MachineSettings
from roost_server.settings import Settings
from roost_server.store.settings import StoreSettings
from roost_vm.drivers.container import layers
from roost_vm.drivers.container.driver import ContainerDriver
from roost_vm.drivers.contract import Driver
from roost_vm.drivers.kvm import kvm_is_usable
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.drivers.sandbox.layout import package_folder
from roost_vm.errors import RoostError


def default_driver(settings: Settings) -> str:
    return settings.section(MachineSettings).driver or ("firecracker" if kvm_is_usable() else "sandbox")


def make_sandbox() -> SandboxDriver:
    harness = package_folder("roost_harness")
    return SandboxDriver(harness and harness / "skills" / "builtin")


def make_container(settings: Settings) -> ContainerDriver:
    state = settings.state_dir.absolute()
    return ContainerDriver(make_images(settings), state / layers.FOLDER_NAME, state / "machines")


def make_e2b(settings: Settings) -> Driver:
    if importlib.util.find_spec("e2b") is None:
        raise RoostError("The e2b driver needs roost's `e2b` extra: run `pip install '.[e2b]'` in the checkout.")
    from roost_vm.drivers.e2b.driver import E2bDriver

    return E2bDriver(settings.section(MachineSettings).e2b_api_key, profiles(settings))


def make_drivers(settings: Settings) -> Drivers:
    standby = settings.section(StoreSettings).standby
    drivers = Drivers(default_driver(settings), lambda: profiles(settings).names(), standby=standby)
    drivers.add("firecracker", lambda: make_firecracker(settings))
    drivers.add("qemu", lambda: make_qemu(settings))
    drivers.add("container", lambda: make_container(settings))
    drivers.add("sandbox", make_sandbox)
    drivers.add("e2b", lambda: make_e2b(settings))
    return drivers
