"""What previews may ask of whatever provides HTTPS."""


class Https:
    """By itself it does nothing, which suits plain HTTP and a proxy that the operator runs."""

    carries_ports = False
    """Whether the host's other ports get HTTPS as the gateway's does."""

    async def start(self) -> None:
        """Return once a browser could connect. The gateway's port is known by now."""

    async def stop(self) -> None:
        """Undo whatever would outlast this process."""

    async def open_name(self, user_id: str, name: str) -> None:
        """Make HTTPS work at a preview's host name, or raise a `RoostError` that its user can act on."""

    async def open_port(self, port: int) -> None:
        """The same for a preview's port."""

    async def close_port(self, port: int) -> None:
        """That port serves no preview any more."""
