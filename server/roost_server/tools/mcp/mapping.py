"""An MCP server's tools as actions, and its results as an action's."""

import base64
import functools
import mimetypes
import re
from collections.abc import Awaitable, Callable, Collection

from roost_server.tools.actions import Action, Json, Namespace, Traits
from roost_server.tools.context import Context
from roost_server.tools.masking import hidden
from roost_server.tools.mcp.records import Listing
from roost_vm.errors import RoostError

CALL_SECONDS = 600
MAX_FILES = 20
MIN_SECRET_CHARS = 8
FILE_FOLDER = "/tmp/tools"

CallTool = Callable[[str, Context, Json], Awaitable[Json]]
"""Takes the tool's name, and gives the result as the protocol writes it."""


def as_namespace(name: str, listing: Listing, call: CallTool, unavailable: str | None = None) -> Namespace:
    """A tool needs an approval unless its server says that it only reads."""

    async def run(tool: str, context: Context, arguments: Json) -> Json:
        return await _result(context, name, await call(tool, context, arguments))

    actions: dict[str, Action] = {}
    for tool in listing.tools:
        word = re.sub(r"[^A-Za-z0-9]+", "-", tool.name[:128]).strip("-") or "tool"
        while word in actions:
            word += "-2"
        traits = Traits(approval=None if tool.read_only else f"Run {word} on {name}", seconds=CALL_SECONDS)
        schema = {"additionalProperties": False} | tool.schema
        actions[word] = Action(word, tool.description, schema, dict, functools.partial(run, tool.name), traits)
    return Namespace(name, listing.description or "An MCP server.", list(actions.values()), unavailable)


async def without(secrets: Collection[str], calling: Awaitable[Json]) -> Json:
    """A server may well quote the credentials that it was given. `secrets` may grow until the call ends."""

    def hide(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[hidden]") if len(secret) >= MIN_SECRET_CHARS else text
        return text

    try:
        masked: Json = hidden(await calling, hide)
    except RoostError as error:
        error.args = (hide(str(error)),)
        raise
    return masked


async def _result(context: Context, name: str, result: Json) -> Json:
    """`data` if the server gave structure, or else `text`; and `files`, saved in the machine."""
    texts: list[str] = []
    files: list[str] = []
    for block in result.get("content", ()):
        block = block.get("resource", block)
        if not (encoded := block.get("data") or block.get("blob")):
            texts.append(block.get("text") or block.get("uri") or "")
        elif len(files) < MAX_FILES:
            path = f"{FILE_FOLDER}/{name}{mimetypes.guess_extension(block.get('mimeType', '')) or '.bin'}"
            files.append(await context.write_file(path, base64.b64decode(encoded), "rename"))
    if result.get("isError"):
        raise RoostError("\n".join(texts) or "The tool failed, and did not say why.")
    answer = {"data": result["structuredContent"]} if "structuredContent" in result else {"text": "\n".join(texts)}
    return answer | ({"files": files} if files else {})
