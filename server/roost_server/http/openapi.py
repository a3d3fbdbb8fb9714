"""The API's OpenAPI description, made from the route table."""

import importlib.metadata
import inspect
import re
import typing
from typing import Any

import msgspec
from aiohttp import web

from roost_server.http.router import ErrorBody, Router, SocketProblem
from roost_server.http.routing import Access, Call, Route, route

API_PREFIX = "/api/v1/"
_PARAMETER = re.compile(r"\{(\w+)(?::(?:[^{}]|\{[^{}]*\})*)?\}")


def plain_path(path: str) -> str:
    """A route's path without the patterns of its parameters."""
    return _PARAMETER.sub(r"{\1}", path)


class Description:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._encoded: bytes | None = None

    @route("GET", "/api/v1/openapi.json")
    async def serve(self, call: Call) -> web.Response:
        """This description."""
        self._encoded = self._encoded or msgspec.json.encode(describe(self._router.routes))
        return web.Response(body=self._encoded, content_type="application/json")


def describe(routes: list[Route]) -> dict[str, Any]:
    routes = [each for each in routes if each.rule.path.startswith(API_PREFIX)]
    kinds = [ErrorBody, *(kind for each in routes for kind in (each.types.get("body"), _reply(each)) if kind)]
    kinds += [kind for each in routes for messages in _messages(each).values() for kind in messages]
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for each in routes:
        paths.setdefault(plain_path(each.rule.path), {})[each.rule.method.lower()] = _operation(each, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "roost", "version": importlib.metadata.version("roost")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"device": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(each: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    def content(kind: Any) -> dict[str, Any]:
        return {"application/json": {"schema": schemas[kind]}}

    rule = each.rule
    summary, _, details = (inspect.getdoc(each.handler) or "").partition("\n")
    if rule.socket:
        success: dict[str, Any] = {"101": {"description": "A WebSocket. The token is sent as its first message."}}
    elif reply := _reply(each):
        success = {"200": {"description": "Done.", "content": content(reply)}}
    elif each.types["return"] is type(None):
        success = {"204": {"description": "Done."}}
    else:
        success = {"200": {"description": "A file or a stream."}}
    operation = {
        "summary": summary,
        "description": details.strip(),
        "tags": [each.handler.__module__.split(".")[1]],
        "x-access": rule.access.value,
        "security": [] if rule.access is Access.PUBLIC or rule.socket else [{"device": []}],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in _PARAMETER.findall(rule.path)
        ],
        "responses": success | {"default": {"description": "What failed, and why.", "content": content(ErrorBody)}},
    }
    if body := each.types.get("body"):
        operation["requestBody"] = {"content": content(body)}
    for direction, messages in _messages(each).items():
        operation[direction] = {"anyOf": [schemas[kind] for kind in messages]}
    return operation


def _messages(each: Route) -> dict[str, list[type]]:
    """The JSON messages that a socket declares, from the server's side."""
    declared = {"x-sends": each.rule.sends and each.rule.sends | SocketProblem, "x-receives": each.rule.receives}
    return {direction: _tagged(union) for direction, union in declared.items() if union}


def _tagged(union: Any) -> list[type]:
    kinds = typing.get_args(union) or (union,)
    found = [each for kind in kinds for each in ([kind] if kind.__struct_config__.tag else kind.__subclasses__())]
    return sorted(found, key=lambda kind: kind.__name__)


def _reply(each: Route) -> Any:
    """The type of a route's JSON answer, if it has one."""
    kind = each.types["return"]
    raw = any(
        isinstance(part, type) and issubclass(part, web.StreamResponse) for part in (kind, *typing.get_args(kind))
    )
    return None if raw or kind is type(None) else kind
