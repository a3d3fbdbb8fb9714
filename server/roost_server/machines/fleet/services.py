"""Nomad and the bucket, as the settings name them."""

import contextlib

from roost_server.machines.fleet.bucket import Bucket
from roost_server.machines.fleet.settings import FleetSettings
from roost_server.settings import Settings
from roost_server.store.settings import StoreSettings
from roost_vm.drivers.nomad.api import Nomad
from roost_vm.errors import RoostError


def open_bucket(settings: Settings) -> Bucket:
    store = settings.section(StoreSettings)
    if not store.s3_bucket:
        raise RoostError("The nomad driver keeps copies of disks in S3: set s3_bucket.")
    return Bucket(store, settings.section(FleetSettings).fleet_keep_seconds)


def open_nomad(settings: Settings) -> Nomad:
    own = settings.section(FleetSettings)
    return Nomad(own.nomad_url, own.nomad_token, own.nomad_namespace, own.nomad_ca_file)


async def check_services(settings: Settings) -> None:
    """Raise the fix unless both answer."""
    bucket = open_bucket(settings)
    async with contextlib.aclosing(open_nomad(settings)) as nomad:
        await nomad.check()
    await bucket.check()
