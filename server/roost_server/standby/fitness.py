"""Whether this gateway could carry on another's work."""

import contextlib

from roost_server.http.settings import GatewaySettings
from roost_server.machines.drivers.catalog import default_driver
from roost_server.machines.drivers.vm_checks import Finding
from roost_server.machines.fleet.settings import FleetSettings
from roost_server.machines.tables import DIAL_IN_DRIVERS
from roost_server.settings import Settings
from roost_server.store.cipher import KEY_FILE, Cipher
from roost_server.store.database import make_engine
from roost_server.store.gateway_lock import GatewayLock, LockRow
from roost_server.store.migrate import HEAD
from roost_server.store.settings import StoreSettings
from roost_vm.errors import RoostError

GUIDE = "See docs/operators/standby.md."
DRIVERS_ELSEWHERE = ["nomad", "e2b", *DIAL_IN_DRIVERS]


def can_hand_over(settings: Settings) -> bool:
    return bool(settings.section(StoreSettings).database_url) and default_driver(settings) == "nomad"


def open_lock(settings: Settings) -> contextlib.closing[GatewayLock]:
    lock = GatewayLock(make_engine(settings.state_dir, settings.section(StoreSettings).database_url))
    lock.create()
    return contextlib.closing(lock)


def setup_of(settings: Settings) -> dict[str, str]:
    """With another value for any of these, a gateway would not find its users' secrets, memory or disks."""
    store, fleet = settings.section(StoreSettings), settings.section(FleetSettings)
    return {
        KEY_FILE: Cipher.load(settings.state_dir).derive("fingerprint")[:8].hex(),
        "s3_bucket": store.s3_bucket or "",
        "s3_prefix": store.s3_prefix.strip("/"),
        "nomad_namespace": fleet.nomad_namespace,
        "fleet_driver": fleet.fleet_driver,
    }


def require_same(setup: dict[str, str], row: LockRow, revision: str | None) -> None:
    """Raise the fix unless a gateway with `setup` can follow the one that wrote `row`."""
    if revision and revision > HEAD:
        raise RoostError(
            f"The database is at schema {revision}, from a newer roost than this one, which knows {HEAD}. "
            "Upgrade roost here, and start the standby again."
        )
    for name, own in setup.items():
        if (theirs := row.setup.get(name, own)) == own:
            continue
        if name == KEY_FILE:
            raise RoostError(f"This {KEY_FILE} is not the active gateway's. Copy that one into the state folder.")
        raise RoostError(
            f"The setting {name} is {own!r} here, and {theirs!r} on the gateway that was last in charge. "
            "Make it the same, or stop all gateways and start one without --standby to change it."
        )


def require_fit(settings: Settings) -> None:
    """Raise the fix unless `--standby` can work with these settings and this database."""
    if not settings.section(StoreSettings).database_url:
        raise RoostError(f"--standby needs PostgreSQL, since two hosts cannot share SQLite: set database_url. {GUIDE}")
    if (driver := default_driver(settings)) != "nomad":
        raise RoostError(
            f"--standby needs the nomad driver, whose machines outlive a gateway's host, and this is {driver}. {GUIDE}"
        )
    if not (key := settings.state_dir / KEY_FILE).exists():
        raise RoostError(f"--standby needs the active gateway's {KEY_FILE}: copy it to {key}. {GUIDE}")
    with open_lock(settings) as lock:
        require_same(setup_of(settings), lock.read(), lock.revision())
        local = "SELECT DISTINCT driver FROM machines WHERE driver != ALL(%s) ORDER BY 1"
        if lock.has_table("machines") and (found := lock.query(local, DRIVERS_ELSEWHERE)):
            raise RoostError(
                f"There are machines on {' and '.join(name for (name,) in found)}, whose disks a standby cannot reach. "
                "Move each to the fleet with `roost machine move USER nomad`, or remove it."
            )


async def check_standby(settings: Settings) -> list[Finding]:
    if not settings.section(StoreSettings).standby:
        return []
    require_fit(settings)
    return [
        Finding("ok", "This gateway can stand by: its key, settings and release fit the database."),
        *doubts(settings),
    ]


def doubts(settings: Settings) -> list[Finding]:
    if settings.section(GatewaySettings).public_url or settings.section(FleetSettings).fleet_gateway_url:
        return []
    text = "Unless both gateways listen on one address, set public_url to one that leads to whichever is active."
    return [Finding("warning", f"Clients and nodes will not follow a takeover. {text} {GUIDE}")]
