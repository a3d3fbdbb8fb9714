"""The operator's side of the browser."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec


class BrowserSettings(msgspec.Struct, frozen=True):
    chromium: Path | None = None
    """The browser's program. By default, the first Chromium or Chrome on `PATH`."""
    browser_sandbox: Literal["auto", "require", "off"] = "require"
    """Chromium's own sandbox, inside roost's. `auto` goes without it, and warns, where the host does not allow it."""
    browser_memory_mib: Annotated[int, msgspec.Meta(ge=256)] = 2048
    """The most memory that one user's browser may take."""
    browser_approvals: Literal["risky", "all"] = "risky"
    """Which clicks and keys need an approval: those that seem to send, buy or delete, or all of them."""
    browser_max_leases: Annotated[int, msgspec.Meta(ge=1)] = 20
    """Browser leases at once, for all users together. Each user may have five."""
    browser_guidance_dir: Path | None = None
    """A folder of notes for agents, one `HOST.md` for each site. By default `browser-guidance` in the state folder."""
