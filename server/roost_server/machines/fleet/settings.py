"""The settings of the `nomad` driver."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from roost_server.machines.shapes import Seconds


class FleetSettings(msgspec.Struct, frozen=True):
    nomad_url: str = "http://127.0.0.1:4646"
    """Nomad's HTTP API, for the `nomad` driver."""
    nomad_token: str | None = None
    """An ACL token with the policy in deploy/nomad."""
    nomad_namespace: str = "default"
    """Where the machines' jobs go."""
    nomad_ca_file: Path | None = None
    """The certificate authority of an `https` Nomad, if the system does not know it."""
    fleet_driver: Literal["firecracker", "qemu", "sandbox"] = "firecracker"
    """What runs machines on the nodes."""
    fleet_gateway_url: str | None = None
    """The address at which nodes reach the gateway. Unset, it is the one that phones use."""
    fleet_cpu_mhz: Annotated[int, msgspec.Meta(ge=1)] = 100
    """The share of a node that Nomad reserves for each of a machine's processors."""
    fleet_queue_seconds: Seconds = 600
    """How long a wake waits for room in a full cluster."""
    fleet_keep_seconds: Seconds = 7 * 86400
    """How long a chunk stays in S3 after the last disk that used it, so that a backup of that age can be restored."""

    def __post_init__(self) -> None:
        for name, url in (("nomad_url", self.nomad_url), ("fleet_gateway_url", self.fleet_gateway_url)):
            if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
                raise ValueError(f"The setting {name} must be a URL that starts with http:// or https://.")
