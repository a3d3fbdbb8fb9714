"""What `roost doctor` says about the host's room for machines, their driver and the bucket."""

import asyncio
import os
import shutil

from roost_server.machines.disks import pooling
from roost_server.machines.drivers.catalog import default_driver, make_container, make_drivers, make_sandbox
from roost_server.machines.drivers.vm_checks import Finding, vm_findings
from roost_server.machines.settings import MachineSettings, host_memory_mib
from roost_server.settings import Settings
from roost_server.store.pool import Pool
from roost_server.store.settings import StoreSettings
from roost_vm.drivers.sandbox.cgroups import CONTROLLERS
from roost_vm.drivers.sandbox.shared_kernel import SharedKernelDriver
from roost_vm.errors import RoostError

LOW_DISK_GIB = 5


async def check_driver(settings: Settings) -> list[Finding]:
    name = default_driver(settings)
    why = "as set" if settings.section(MachineSettings).driver else f"KVM is {'not ' * (name == 'sandbox')}usable here"
    chosen = Finding("ok", f"New machines use the {name} driver ({why}).")
    if name == "sandbox":
        return [chosen, *await _check_sandbox(), *await _check_upgrades(settings)]
    if name == "container":
        return [chosen, *await _check_container(settings)]
    if name in ("qemu", "firecracker"):
        return [chosen, *await vm_findings(settings, name)]
    if name == "nomad":
        from roost_server.machines.fleet.services import check_services

        await check_services(settings)
        return [chosen, Finding("ok", "Nomad and S3 answer, and accept roost's credentials.")]
    await make_drivers(settings).ready_to_host(name)
    return [chosen]


async def _check_sandbox() -> list[Finding]:
    driver = make_sandbox()
    await driver.prepare()
    owner = "a uid of its own" if os.geteuid() == 0 else "the server's user"
    started = Finding("ok", f"A trial sandbox started. Each runs as {owner}, with namespaces and a seccomp filter.")
    shared = "Sandboxes share the host's kernel, and have no sudo or apt: use firecracker for strangers."
    return [started, *await _check_limits(driver, "Sandboxes"), Finding("warning", shared)]


async def _check_upgrades(settings: Settings) -> list[Finding]:
    if not settings.section(MachineSettings).driver_upgrades:
        return []
    try:
        await make_container(settings).try_out()
    except RoostError as error:
        return [Finding("warning", f"Users cannot upgrade to a container, for sudo and apt. {error}")]
    return [Finding("ok", "Users can upgrade to a container, for sudo and apt: `roost machine upgrade`.")]


async def _check_container(settings: Settings) -> list[Finding]:
    driver = make_container(settings)
    await driver.try_out()
    owner = "Each has ids of its own" if os.geteuid() == 0 else "They share the server's subordinate ids"
    started = Finding("ok", f"A trial container started. {owner}, with namespaces and a seccomp filter.")
    shared = "Containers share the host's kernel: use firecracker for strangers."
    return [started, *await _check_limits(driver, "Containers"), Finding("warning", shared)]


async def _check_limits(driver: SharedKernelDriver, they: str) -> list[Finding]:
    limits = await driver.limits()
    findings = [Finding("ok", f"{they} get cgroup limits on {', '.join(limits)}.")] if limits else []
    if missing := [name for name in CONTROLLERS if name not in limits]:
        fix = "run roost as a service with `Delegate=yes`, or under `systemd-run --user --scope -p Delegate=yes`"
        watched = " Their memory is watched instead, which lets a quick program overshoot." * ("memory" in missing)
        findings.append(Finding("warning", f"{they} get no cgroup limit on {', '.join(missing)}: {fix}.{watched}"))
    return findings


async def check_bucket(settings: Settings) -> list[Finding]:
    chosen = settings.section(StoreSettings)
    if not chosen.s3_bucket:
        return []
    from roost_server.store.s3 import S3Store

    store = S3Store(chosen)
    await asyncio.to_thread(store.check, "users/none")
    how = "its own key, since STS refused" if store.uses_own_key else "credentials from STS for one user at a time"
    return [Finding("ok", f"roost can keep memory in the bucket {chosen.s3_bucket}, with {how}.")]


async def check_pool(settings: Settings) -> list[Finding]:
    pool = Pool(settings.state_dir)
    pool.check_whole()
    if pool.holds_disks:
        if os.geteuid() != 0:
            return [Finding("error", f"The machines' disks are in the pool {pool.image}, which only root can mount.")]
        return [Finding("ok", f"The machines' disks are in the pool {pool.image}, so forks share their blocks.")]
    if default_driver(settings) in pooling.DRIVERS_ELSEWHERE or pool.host_file_system() != "ext4":
        return []
    whole = "The state folder is on ext4, so each fork copies a whole disk."
    if reason := pooling.obstacle(pool):
        return [Finding("ok", f"{whole} {reason}")]
    return [Finding("warning", f"{whole} Run `roost pool create`.")]


async def check_room(settings: Settings) -> list[Finding]:
    chosen = settings.section(MachineSettings)
    budget_mib = chosen.budget_mib(default_driver(settings))
    if count := budget_mib // chosen.memory_mib:
        memory = Finding(
            "ok",
            f"The memory budget of {budget_mib} MiB holds {count} awake machine{'s' * (count > 1)} of "
            f"{chosen.memory_mib} MiB. The host has {host_memory_mib()} MiB.",
        )
    else:
        fix = "lower ROOST_MEMORY_MIB or raise ROOST_MEMORY_BUDGET_MIB"
        memory = Finding("error", f"No machine of {chosen.memory_mib} MiB fits the budget of {budget_mib} MiB: {fix}.")
    existing = next(folder for folder in (settings.state_dir, *settings.state_dir.parents) if folder.exists())
    free_gib = shutil.disk_usage(existing).free / 2**30
    disk = f"The state folder {settings.state_dir} has {free_gib:.0f} GiB free."
    if not os.access(existing, os.W_OK | os.X_OK) or not existing.is_dir():
        return [memory, Finding("error", f"Cannot write to {existing}: run as its owner, or set ROOST_STATE_DIR.")]
    if free_gib < LOW_DISK_GIB:
        return [memory, Finding("warning", f"{disk} Disks and snapshots need more: free some, or set ROOST_STATE_DIR.")]
    return [memory, Finding("ok", disk)]
