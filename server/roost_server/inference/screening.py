"""Decides, without I/O, which requests may use the server's shared model key.

Whatever one user stores at the provider under that key, every other user could read. So only plain inference passes.
"""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, TooLargeError

MESSAGES_PATH = "/v1/messages"
MAX_JSON_VALUES = 1_000_000
MAX_OUTPUT_TOKENS = 10_000_000
MAX_NAMED_FIELDS = 5
PICTURE_CHARACTERS = 6400
"""A picture or a PDF is estimated like this much text, however large its encoding is."""
_ENDPOINTS = re.compile(r"POST /v1/messages(/count_tokens)?|GET /v1/models(/[A-Za-z0-9][\w.:@-]{0,99})?", re.ASCII)
_OWN_KEY = "Set a model key of your own to use it."

# A list of what passes, so that a field which the provider adds later is refused until someone has looked at it.
_FIELDS = frozenset({
    "cache_control", "compaction", "context_management", "fallbacks", "inference_geo", "max_tokens",
    "messages", "metadata", "model", "output_config", "output_format", "safeguards", "server_timeout_minutes",
    "service_tier", "speed", "stop_sequences", "stream", "system", "temperature", "thinking", "tool_choice", "tools",
    "top_k", "top_p",
})  # fmt: skip
_REFERENCES = frozenset({
    "container", "container_id", "file_id", "file_ids", "memory_store_id", "previous_message_id", "skill_id", "thread",
})  # fmt: skip
UNSAFE_FIELDS = _REFERENCES | {"mcp_servers", "resumption"}
_CONTAINER_TYPES = ("code_execution", "container_upload")
_FETCHING_TYPES = ("web_fetch_", "mcp_toolset", "url")
# These hold the user's own JSON, in which any name may appear and none means anything to the provider.
_OPAQUE = frozenset({"input", "input_examples", "input_schema", "schema"})


class UnknownFieldsError(ForbiddenError):
    def __init__(self, names: list[str]) -> None:
        listed = ", ".join(ascii(name[:60]) for name in names)
        super().__init__(
            f"On this server's shared key, roost refuses the field {listed}, which it does not know and which "
            f"may reach objects stored at the provider. An admin can pass it in Settings, under Model key. "
            f"{_OWN_KEY}"
        )
        self.names = names


class ModelRequest(msgspec.Struct):
    body: bytes
    """What to send on."""
    model: str
    characters: int
    """For an estimate of the input if the provider's count never arrives."""
    max_tokens: int = 0
    streamed: bool = False


def is_inference(method: str, path: str) -> bool:
    return _ENDPOINTS.fullmatch(f"{method} {path}") is not None


def screen_endpoint(method: str, path: str) -> None:
    if path.startswith("/api/"):
        # An account's settings and limits. Claude Code takes a 404 as none, and a 403 as a reason to turn features off.
        raise NotFoundError("This server's shared key has no settings for Claude Code.")
    if not is_inference(method, path):
        raise ForbiddenError(
            "On this server's shared key, roost passes only the messages and models endpoints. "
            "Set a model key of your own to use the others."
        )


def read_request(body: bytes) -> ModelRequest:
    """Describe a request on the user's own key, which passes as it is."""
    try:
        request = _parse(body)
    except RoostError:
        return ModelRequest(body, "", len(body))
    return _describe(body, request, _objects(request))


def screen_request(body: bytes, extra_fields: Collection[str] = (), *, may_fetch: bool = True) -> ModelRequest:
    """Refuse a body that reaches stored objects or, unless `may_fetch`, has the provider fetch an address."""
    request = _parse(body)
    # Claude Code names its last message here to learn why a cache was missed. The answer is the same without it.
    request.pop("diagnostics", None)
    given = (field for field, value in request.items() if value is not None)
    if unknown := [field for field in given if field not in _FIELDS and field not in extra_fields]:
        if unsafe := UNSAFE_FIELDS.intersection(unknown):
            raise _refusal(f"the field {min(unsafe)!a}")
        raise UnknownFieldsError(unknown[:MAX_NAMED_FIELDS])
    objects = _objects(request)
    for each in objects:
        for name in _REFERENCES.intersection(each):
            if each[name] is not None and name not in extra_fields:
                raise _refusal(f"the field {name!a}")
        if isinstance(kind := each.get("type"), str):
            if kind.startswith(_CONTAINER_TYPES):
                raise _refusal(f"the type {kind[:60]!a}")
            if not may_fetch and kind.startswith(_FETCHING_TYPES):
                raise ForbiddenError(
                    f"roost refused {kind[:60]!a}: the provider would fetch addresses past the egress policy."
                )
    # Written anew, so that the provider reads what was checked even if a name appeared twice.
    return _describe(msgspec.json.encode(request), request, objects)


def _describe(body: bytes, request: dict[str, Any], objects: list[dict[str, Any]]) -> ModelRequest:
    characters = len(body) - sum(map(_picture_excess, objects))
    most = request.get("max_tokens")
    max_tokens = min(max(most, 0), MAX_OUTPUT_TOKENS) if isinstance(most, int) else 0
    return ModelRequest(body, str(request.get("model", "")), characters, max_tokens, request.get("stream") is True)


def _refusal(what: str) -> RoostError:
    return ForbiddenError(
        f"On this server's shared key, roost refuses {what}, which may reach objects stored at the provider. {_OWN_KEY}"
    )


def _parse(body: bytes) -> dict[str, Any]:
    # Parsed, a body of tiny values takes thirty times its size. Each value follows one of these marks.
    if len(body) > MAX_JSON_VALUES and sum(map(body.count, (b"{", b"[", b","))) > MAX_JSON_VALUES:
        raise TooLargeError(f"The request is over the limit of {MAX_JSON_VALUES:,} JSON values.")
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise RoostError(f"The request's body is not a JSON object: {error}") from None


def _objects(request: dict[str, Any]) -> list[dict[str, Any]]:
    """Every object that the provider interprets."""
    found = []
    waiting: list[Any] = [request]
    while waiting:
        node = waiting.pop()
        if type(node) is list:
            waiting += node
        elif type(node) is dict:
            found.append(node)
            waiting += [value for name, value in node.items() if type(value) is not str and name not in _OPAQUE]
    return found


def _picture_excess(node: dict[str, Any]) -> int:
    data = node.get("data") if node.get("type") == "base64" else None
    return max(len(data) - PICTURE_CHARACTERS, 0) if isinstance(data, str) else 0
