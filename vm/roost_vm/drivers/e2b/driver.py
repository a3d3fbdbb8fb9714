"""Rents sandboxes, and finds them again."""

import asyncio
import contextlib
import hashlib
from pathlib import Path

import e2b

from roost_vm.drivers.contract import Abilities, DiskLostError, MachineSpec, SnapshotError
from roost_vm.drivers.e2b.instance import LEASE_SECONDS, Rental, RentedSandbox
from roost_vm.drivers.e2b.service import SandboxLostError, asking_e2b
from roost_vm.drivers.e2b.template import Templates, files_for, pack, start_guest
from roost_vm.errors import RoostError
from roost_vm.image.code import Files, fingerprint
from roost_vm.image.profile import Profiles


class E2bDriver:
    name = "e2b"
    abilities = Abilities(sleeps=True, snapshots=True, checkpoints=False, isolated=True, sudo=True, local=False)

    def __init__(self, api_key: str | None, profiles: Profiles) -> None:
        self._api_key = api_key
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
        sandbox = await self._reboot(rental, spec) if rental else await self._create(spec)
        instance = RentedSandbox(sandbox, Rental(sandbox.sandbox_id, "running", digest), spec.folder)
        try:
            if not sandbox.traffic_access_token:
                raise RoostError("This E2B service leaves sandboxes' ports open to anyone, so roost cannot use it.")
            await start_guest(sandbox, await asyncio.to_thread(pack, files))
        except BaseException:
            await instance.stop()
            raise
        return instance

    async def _create(self, spec: MachineSpec) -> e2b.AsyncSandbox:
        profile = self._profiles.load(spec.profile)

        async def create() -> e2b.AsyncSandbox:
            return await e2b.AsyncSandbox.create(
                self._templates.name(profile, spec),
                timeout=LEASE_SECONDS,
                metadata={"roost_machine": spec.id},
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

    async def _reboot(self, rental: Rental, spec: MachineSpec) -> e2b.AsyncSandbox:
        try:
            with asking_e2b("boot the sandbox"):
                await e2b.AsyncSandbox.pause(rental.sandbox_id, mode="filesystem", api_key=self._api_key)
                return await e2b.AsyncSandbox.connect(
                    rental.sandbox_id, timeout=LEASE_SECONDS, on_resume="reboot", api_key=self._api_key
                )
        except SandboxLostError as error:
            Rental.forget(spec.folder)
            raise DiskLostError(f"{error} It has a new one, with its memory and without its other files.") from None

    async def resume(self, spec: MachineSpec) -> RentedSandbox:
        rental = Rental.load(spec.folder)
        if rental is None or rental.state != "suspended":
            raise SnapshotError("The sandbox was not paused with its memory.")
        try:
            return await self._join(rental, spec)
        except SandboxLostError as error:
            await self.drop_snapshot(spec)
            raise SnapshotError(str(error)) from None

    async def _join(self, rental: Rental, spec: MachineSpec) -> RentedSandbox:
        with asking_e2b("resume the sandbox"):
            sandbox = await e2b.AsyncSandbox.connect(rental.sandbox_id, timeout=LEASE_SECONDS, api_key=self._api_key)
        return RentedSandbox(sandbox, rental, spec.folder)

    async def find(self, spec: MachineSpec) -> RentedSandbox | None:
        """One that E2B has paused meanwhile, at the end of its lease, is resumed with its programs."""
        rental = Rental.load(spec.folder)
        if rental and rental.state == "running":
            with contextlib.suppress(SandboxLostError):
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
        if rental := Rental.load(spec.folder):
            with asking_e2b("delete the sandbox"):
                await e2b.AsyncSandbox.kill(rental.sandbox_id, api_key=self._api_key)
            Rental.forget(spec.folder)
