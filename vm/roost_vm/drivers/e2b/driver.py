"""Rents sandboxes, and finds them again."""

import asyncio
import contextlib
import hashlib
from pathlib import Path

import e2b
from msgspec.structs import replace

from roost_vm.drivers.contract import Abilities, DiskLostError, MachineSpec, SnapshotError
from roost_vm.drivers.e2b.instance import LEASE_SECONDS, Rental, RentedSandbox
from roost_vm.drivers.e2b.service import RefusedError, SandboxLostError, asking_e2b
from roost_vm.drivers.e2b.template import Templates, files_for, pack, start_guest
from roost_vm.errors import RoostError
from roost_vm.image.code import Files, fingerprint
from roost_vm.image.profile import Profiles

LABEL = "roost_machine"
OTHER_ACCOUNT = (
    "E2B does not show this machine's sandbox, which may have been made with another key or E2B_DOMAIN. "
    "The operator can put those back. If the sandbox is gone, reset the machine."
)


class E2bDriver:
    name = "e2b"
    abilities = Abilities(sleeps=True, snapshots=True, checkpoints=False, isolated=True, sudo=True, local=False)

    def __init__(self, api_key: str | None, profiles: Profiles) -> None:
        self._api_key = api_key
        config = e2b.ConnectionConfig(api_key=api_key)
        self._account = hashlib.sha256(f"{config.api_url} {config.api_key}".encode()).hexdigest()[:16]
        self._profiles = profiles
        self._templates = Templates(api_key)
        self._code: dict[str, tuple[Files, str]] = {}

    async def prepare(self) -> None:
        """This calls nobody, so the server starts while E2B is away. The first machine builds the template."""
        if not e2b.ConnectionConfig(api_key=self._api_key).api_key:
            raise RoostError("The e2b driver needs an API key: set ROOST_E2B_API_KEY.")

    def _code_for(self, spec: MachineSpec) -> tuple[Files, str]:
        if spec.profile not in self._code:
            files = files_for(self._profiles.load(spec.profile))
            self._code[spec.profile] = files, hashlib.sha256(repr(fingerprint(files)).encode()).hexdigest()
        return self._code[spec.profile]

    async def start(self, spec: MachineSpec) -> RentedSandbox:
        files, digest = self._code_for(spec)
        rental = Rental.load(spec.folder)
        sandbox = await self._boot_rented(rental, spec) if rental else await self._boot_unrecorded(spec)
        rental = replace(rental or Rental(sandbox.sandbox_id, "running", digest), code=digest, account=self._account)
        instance = RentedSandbox(sandbox, rental, spec.folder)
        try:
            if not sandbox.traffic_access_token:
                raise RoostError("This E2B service leaves sandboxes' ports open to anyone, so roost cannot use it.")
            await instance.count_beat()
            await start_guest(sandbox, await asyncio.to_thread(pack, files))
        except BaseException:
            await instance.stop()
            raise
        return instance

    async def _labelled(self, spec: MachineSpec) -> list[str]:
        """The machine's sandboxes as E2B knows them, the newest first."""
        pages = e2b.AsyncSandbox.list(e2b.SandboxQuery(metadata={LABEL: spec.id}), api_key=self._api_key)
        with asking_e2b("look for the machine's sandbox"):
            found = await pages.next_items()
        return [each.sandbox_id for each in sorted(found, key=lambda each: each.started_at, reverse=True)]

    async def _boot_unrecorded(self, spec: MachineSpec) -> e2b.AsyncSandbox:
        """A sandbox may outlive its record, as when the server is restored from a backup."""
        for sandbox_id in await self._labelled(spec):
            with contextlib.suppress(SandboxLostError):
                return await self._reboot(sandbox_id)
        return await self._create(spec)

    async def _create(self, spec: MachineSpec) -> e2b.AsyncSandbox:
        if spec.vcpus > 1 and spec.vcpus % 2:
            raise RoostError(f"E2B gives 1 vCPU or an even number, and this machine is set to {spec.vcpus}. Change it.")
        profile = self._profiles.load(spec.profile)

        async def create() -> e2b.AsyncSandbox:
            return await e2b.AsyncSandbox.create(
                self._templates.name(profile, spec),
                timeout=LEASE_SECONDS,
                metadata={LABEL: spec.id},
                allow_internet_access=False,
                network={"allow_public_traffic": False},
                lifecycle={"on_timeout": "pause", "auto_resume": False},
                api_key=self._api_key,
            )

        with asking_e2b("create a sandbox"):
            try:
                return await create()
            except e2b.SandboxException as error:
                if error.status_code != 404:
                    raise
            # Asking whether the name exists would not do: a build that failed leaves it behind.
            await self._templates.build(profile, spec)
            return await create()

    async def _boot_rented(self, rental: Rental, spec: MachineSpec) -> e2b.AsyncSandbox:
        try:
            return await self._reboot(rental.sandbox_id)
        except SandboxLostError as error:
            self._require_same_account(rental)
            Rental.forget(spec.folder)
            raise DiskLostError(f"{error} It has a new one, with its memory and without its other files.") from None

    def _require_same_account(self, rental: Rental) -> None:
        """E2B says of another team's sandbox what it says of one that is gone."""
        if rental.account != self._account:
            raise RoostError(OTHER_ACCOUNT) from None

    async def _reboot(self, sandbox_id: str) -> e2b.AsyncSandbox:
        async def reboot() -> e2b.AsyncSandbox:
            with asking_e2b("boot the sandbox"):
                await e2b.AsyncSandbox.pause(sandbox_id, mode="filesystem", api_key=self._api_key)
                return await e2b.AsyncSandbox.connect(
                    sandbox_id, timeout=LEASE_SECONDS, on_resume="reboot", api_key=self._api_key
                )

        with contextlib.suppress(RefusedError):
            return await reboot()
        # Only some teams may skip the memory of a paused sandbox. Any may resume it, and pause it again without.
        await self._connect(sandbox_id)
        return await reboot()

    async def _connect(self, sandbox_id: str) -> e2b.AsyncSandbox:
        with asking_e2b("resume the sandbox"):
            return await e2b.AsyncSandbox.connect(sandbox_id, timeout=LEASE_SECONDS, api_key=self._api_key)

    async def resume(self, spec: MachineSpec) -> RentedSandbox:
        rental = Rental.load(spec.folder)
        if rental is None or rental.state != "suspended":
            raise SnapshotError("The sandbox was not paused with its memory.")
        try:
            return await self._join(rental, spec)
        except (SandboxLostError, SnapshotError) as error:
            if isinstance(error, SandboxLostError):
                self._require_same_account(rental)
            await self.drop_snapshot(spec)
            raise SnapshotError(str(error)) from None

    async def _join(self, rental: Rental, spec: MachineSpec) -> RentedSandbox:
        sandbox = await self._connect(rental.sandbox_id)
        instance = RentedSandbox(sandbox, replace(rental, account=self._account), spec.folder)
        await instance.count_beat()
        return instance

    async def find(self, spec: MachineSpec) -> RentedSandbox | None:
        """One that E2B has paused meanwhile, at the end of its lease, is resumed with its programs."""
        rental = Rental.load(spec.folder)
        if rental and rental.state == "running":
            with contextlib.suppress(SandboxLostError, SnapshotError):
                return await self._join(rental, spec)
        return None

    def is_suspended(self, spec: MachineSpec) -> bool:
        rental = Rental.load(spec.folder)
        return rental is not None and rental.state == "suspended"

    def resident_mib(self, spec: MachineSpec) -> int:
        return 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        if (rental := Rental.load(spec.folder)) and rental.state == "suspended":
            rental.state = "off"
            rental.save(spec.folder)

    def is_outdated(self, spec: MachineSpec) -> bool:
        rental = Rental.load(spec.folder)
        return rental is not None and rental.code != self._code_for(spec)[1]

    def disk_path(self, spec: MachineSpec) -> Path:
        """Nothing is ever there: E2B has the files."""
        return spec.folder / "at-e2b"

    async def erase(self, spec: MachineSpec) -> None:
        rental = Rental.load(spec.folder)
        for sandbox_id in {*await self._labelled(spec), *([rental.sandbox_id] if rental else [])}:
            with asking_e2b("delete the sandbox"):
                await e2b.AsyncSandbox.kill(sandbox_id, api_key=self._api_key)
        Rental.forget(spec.folder)
