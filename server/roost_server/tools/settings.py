"""The operator's side of the tool bridge."""

from typing import Annotated

import msgspec


class LocalServer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    command: Annotated[str, msgspec.Meta(min_length=1)]
    args: list[str] = []
    env: dict[str, str] = {}
    users: list[str] | None = None
    """The names of the users who get it. By default, everyone."""
    confined: bool = True
    """It runs in bubblewrap, where the state folder is empty and the server's processes are out of sight."""


class ToolSettings(msgspec.Struct, frozen=True):
    tools_log_days: Annotated[float, msgspec.Meta(gt=0)] = 30
    """How long the log of tool calls is kept."""
    mcp_servers: dict[str, LocalServer] = {}
    """MCP servers that run as commands on this host, by namespace. See docs/operators/tools.md."""
