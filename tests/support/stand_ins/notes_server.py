"""An MCP server from the official SDK. Run as a program, it speaks on stdio."""

import os
from typing import Literal

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)


def notes_server(notes, **options):
    server = MCPServer("notes", instructions="Notes for tests.", log_level="WARNING", **options)

    @server.tool()
    def add_note(text: str, tags: list[str] | None = None, level: Literal["low", "high"] = "low") -> int:
        """Keep a note."""
        notes.append({"text": text, "tags": tags, "level": level})
        return len(notes)

    @server.tool(annotations=READS)
    def get_note(number: int) -> dict[str, object]:
        """Read a note."""
        if not 0 < number <= len(notes):
            raise ToolError("no such note")
        return notes[number - 1]

    @server.tool(annotations=READS)
    def picture() -> Image:
        return Image(data=b"GIF89a", format="gif")

    @server.tool(annotations=READS)
    async def credentials() -> dict[str, str | None]:
        access = get_access_token()
        given = access.token if access else os.environ.get("NOTES_TOKEN")
        return {"given": given, "model_key": os.environ.get("ANTHROPIC_API_KEY")}

    return server


if __name__ == "__main__":
    server = notes_server([])
    server.tool(name="crash", annotations=READS)(lambda: os._exit(1))
    server.run()
