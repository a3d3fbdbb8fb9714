"""Where previews are served."""

import re

import msgspec

DEFAULT_PORTS = "7800-7999"


class PreviewSettings(msgspec.Struct, frozen=True):
    preview_domain: str | None = None
    """Serve previews at `NAME.DOMAIN`. Every name under it must lead to the gateway, as its own name does."""
    preview_ports: str | None = None
    """Without a domain, the host's ports to serve previews on: `FIRST-LAST` (by default 7800-7999), or `any`."""
    preview_public_links: bool = True
    """Whether users may share a preview with anyone who has its link. Off, links that exist stop working too."""

    def __post_init__(self) -> None:
        if self.domain and not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)*", self.domain):
            raise ValueError(
                f"The setting preview_domain must be a name such as preview.example.com, not {self.preview_domain!r}."
            )
        self.ports()

    @property
    def domain(self) -> str:
        return (self.preview_domain or "").strip().lower().removeprefix("*").strip(".")

    def ports(self) -> range | None:
        """None stands for any port that is free."""
        if self.preview_ports == "any":
            return None
        ends = re.fullmatch(r"\s*([0-9]{1,5})\s*[-–]\s*([0-9]{1,5})\s*", self.preview_ports or DEFAULT_PORTS)
        if not ends or not 0 < int(ends[1]) <= int(ends[2]) <= 65535:
            raise ValueError(f"The setting preview_ports must be like 7800-7999, or any, not {self.preview_ports!r}.")
        return range(int(ends[1]), int(ends[2]) + 1)
