"""A throwaway server with one user and one machine, on the operator's settings but with none of their state."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from roost_server.assembly import run_server
from roost_server.cli.client import Client
from roost_server.conversations.settings import AgentSettings
from roost_server.egress.sealed import SERVER, SealedValues
from roost_server.egress.settings import EgressSettings
from roost_server.http.settings import GatewaySettings
from roost_server.inference.settings import InferenceSettings
from roost_server.machines import storage
from roost_server.machines.drivers.settings import VmSettings
from roost_server.machines.machine import Machine
from roost_server.machines.settings import MachineSettings
from roost_server.previews.settings import PreviewSettings
from roost_server.sections import SECTIONS
from roost_server.settings import Settings
from roost_server.ssh.settings import SshSettings
from roost_server.store.cipher import Cipher
from roost_server.store.database import open_database
from roost_server.store.settings import StoreSettings
from roost_vm.errors import RoostError

USER_NAME = "doctor"
ANY_PORT = "127.0.0.1:0"


@dataclass(frozen=True)
class Scratch:
    settings: Settings
    machine: Machine
    client: Client
    ssh_port: int | None


@contextlib.asynccontextmanager
async def scratch_server(settings: Settings) -> AsyncIterator[Scratch]:
    """Its folder is on the state folder's file system, since that decides what a machine can do."""
    existing = next(folder for folder in (settings.state_dir, *settings.state_dir.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise RoostError(f"No machine was tried, since {existing} cannot be written to.")
    folder = Path(tempfile.mkdtemp(prefix="doctor-", dir=existing))
    try:
        own = _scratch_settings(settings, folder)
        async with run_server(own) as server:
            for name, value in (await _shared_in_the_app(settings)).items():
                await server.egress.sealed.put(SERVER, name, value)
            accounts = server.accounts
            user = await accounts.add_user(USER_NAME)
            try:
                client = Client(server.site.url, (await accounts.add_device(user.id, USER_NAME)).token)
                yield Scratch(own, await server.machines.of(user.id), client, server.ssh.port)
            finally:
                await server.remove_user(user.id)
    finally:
        await storage.remove(folder)  # It can hold a container's files, which are not this user's.


def _scratch_settings(settings: Settings, folder: Path) -> Settings:
    """What shapes a machine and its way out is kept. Addresses, stores and certificates are the real server's alone."""
    chosen = (
        settings.section(MachineSettings),
        settings.section(VmSettings),
        settings.section(InferenceSettings),
        replace(settings.section(EgressSettings), egress_ask_seconds=0),
        replace(settings.section(AgentSettings), agent_placement="guest"),
        GatewaySettings(listen=ANY_PORT),
        PreviewSettings(preview_ports="any"),
        SshSettings(ssh_listen="off" if settings.section(SshSettings).ssh_listen == "off" else ANY_PORT),
    )
    return Settings(folder, settings.cache_dir, [*(kind() for kind in SECTIONS), *chosen])


async def _shared_in_the_app(settings: Settings) -> dict[str, str]:
    """The model key and the providers, as they are stored."""
    if not (settings.state_dir / "master.key").exists():
        return {}
    database = open_database(settings.state_dir, settings.section(StoreSettings).database_url)
    with contextlib.closing(database):
        shared = await SealedValues(database, Cipher.load(settings.state_dir)).of(SERVER)
    return {name: value for name, value in shared.items() if name.partition("/")[0] in ("model-key", "provider")}
