"""Decides, without I/O, which requests may use a key that the server shares.

Whatever one user stores at the provider under that key, every other user could read. So only plain inference passes.
"""

from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qs

import msgspec

from roost_server.inference.formats import GEMINI, MESSAGES, Format, Json
from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, TooLargeError

MAX_JSON_VALUES = 1_000_000
MAX_OUTPUT_TOKENS = 10_000_000
UNSTATED_OUTPUT_TOKENS = 8192
"""Stands for the limit of a request that sets none."""
MAX_NAMED_FIELDS = 5
PICTURE_CHARACTERS = 6400
"""A picture or a PDF is estimated like this much text, however large its encoding is."""
_OWN_KEY = "Set a model key of your own to use it."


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


def screen_endpoint(method: str, path: str, wire: Format) -> None:
    if path.startswith("/api/"):
        # An account's settings and limits. Claude Code takes a 404 as none, and a 403 as a reason to turn features off.
        raise NotFoundError("This server's shared key has no settings for Claude Code.")
    if not wire.is_inference(method, path):
        raise ForbiddenError(
            f"On this server's shared key, roost passes only {', '.join(wire.billed_paths + wire.free_paths)} and "
            f"{wire.version}/models. Set a model key of your own to use the other endpoints."
        )


def screen_query(query: str, wire: Format) -> None:
    """Google takes parameters there that change the method, the account, or which counts the answer has."""
    if wire is GEMINI and not parse_qs(query, keep_blank_values=True).keys() <= {"alt", "pageSize", "pageToken"}:
        raise ForbiddenError("On this server's shared key, roost passes only alt, pageSize and pageToken in a query.")


def read_request(body: bytes, wire: Format) -> ModelRequest:
    """Describe a request on the user's own key, which passes as it is."""
    try:
        request = _parse(body)
    except RoostError:
        return ModelRequest(body, "", len(body))
    return _describe(body, request, _objects(request, wire), wire)


def screen_request(
    body: bytes, extra_fields: Collection[str] = (), *, may_fetch: bool = True, wire: Format = MESSAGES, path: str = ""
) -> ModelRequest:
    """Refuse a body that reaches stored objects or, unless `may_fetch`, has the provider fetch an address."""
    request = _parse(body)
    wire.amend(path or wire.billed_paths[0], request)
    given = (field for field, value in request.items() if value is not None)
    if unknown := [field for field in given if field not in wire.fields and field not in extra_fields]:
        if unsafe := (wire.unsafe_fields | wire.references).intersection(unknown):
            raise _refusal(f"the field {min(unsafe)!a}")
        raise UnknownFieldsError(unknown[:MAX_NAMED_FIELDS])
    objects = _objects(request, wire)
    for each in objects:
        _screen_object(each, extra_fields, may_fetch, wire)
    # Written anew, so that the provider reads what was checked even if a name appeared twice.
    return _describe(msgspec.json.encode(request), request, objects, wire)


def _screen_object(node: Json, extra_fields: Collection[str], may_fetch: bool, wire: Format) -> None:
    for name in wire.references.intersection(node):
        if node[name] is not None and name not in extra_fields:
            raise _refusal(f"the field {name!a}")
    for name in wire.address_fields.intersection(node):
        address = node[name].get("url") if isinstance(node[name], dict) else node[name]
        is_address = isinstance(address, str) and ":" in address and not address.startswith("data:")
        if is_address and name not in extra_fields:
            raise ForbiddenError(
                f"On this server's shared key, roost refuses an address in {name!a}, which the provider would fetch "
                "from its own network. Send the content as a data: URL."
            )
    if not may_fetch and (names := wire.fetching_fields.intersection(node)):
        raise ForbiddenError(
            f"roost refused {min(names)!a}: the provider would fetch addresses past the egress policy."
        )
    if not isinstance(kind := node.get("type"), str):
        return
    if kind.startswith(wire.storing_types):
        raise _refusal(f"the type {kind[:60]!a}")
    # Codex offers a search of the provider's own cache, and replays the calls that were made.
    is_offline = (kind == "web_search" and node.get("external_web_access") is False) or kind == "web_search_call"
    if not may_fetch and kind.startswith(wire.fetching_types) and not is_offline:
        raise ForbiddenError(f"roost refused {kind[:60]!a}: the provider would fetch addresses past the egress policy.")


def _describe(body: bytes, request: Json, objects: list[Json], wire: Format) -> ModelRequest:
    characters = len(body) - sum(map(_picture_excess, objects))
    given = nested if wire is GEMINI and isinstance(nested := request.get("generationConfig"), dict) else request
    limits = [most for name in wire.limit_fields if isinstance(most := given.get(name), int) and most >= 0]
    answers = max(count, 1) if isinstance(count := given.get("n", given.get("candidateCount")), int) else 1
    max_tokens = min(max(limits, default=UNSTATED_OUTPUT_TOKENS) * answers, MAX_OUTPUT_TOKENS)
    return ModelRequest(body, str(request.get("model", "")), characters, max_tokens, request.get("stream") is True)


def _refusal(what: str) -> RoostError:
    return ForbiddenError(
        f"On this server's shared key, roost refuses {what}, which may reach objects stored at the provider. {_OWN_KEY}"
    )


def _parse(body: bytes) -> Json:
    # Parsed, a body of tiny values takes thirty times its size. Each value follows one of these marks.
    if len(body) > MAX_JSON_VALUES and sum(map(body.count, (b"{", b"[", b","))) > MAX_JSON_VALUES:
        raise TooLargeError(f"The request is over the limit of {MAX_JSON_VALUES:,} JSON values.")
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise RoostError(f"The request's body is not a JSON object: {error}") from None


def _objects(request: Json, wire: Format) -> list[Json]:
    """Every object that the provider interprets."""
    found = []
    waiting: list[Any] = [request]
    while waiting:
        node = waiting.pop()
        if type(node) is list:
            waiting += node
        elif type(node) is dict:
            found.append(node)
            waiting += [value for name, value in node.items() if type(value) is not str and name not in wire.opaque]
    return found


def _picture_excess(node: Json) -> int:
    data = node.get("url") or node.get("image_url") or node.get("file_data")
    if node.get("type") == "base64" or "mimeType" in node:
        data = node.get("data")
    elif not (isinstance(data, str) and data.startswith("data:")):
        return 0
    return max(len(data) - PICTURE_CHARACTERS, 0) if isinstance(data, str) else 0
