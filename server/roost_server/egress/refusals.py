"""Turns an error into a response that the program's user can read."""

import contextlib
import re
from collections.abc import AsyncIterator

import msgspec

from roost_server.egress.injection import is_model_host
from roost_server.egress.shapes import LogEntry
from roost_server.egress.wire.exchange import Exchange
from roost_vm.errors import ForbiddenError, RoostError

_API_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_WORTH_RETRYING = (429, 503)


async def refuse(exchange: Exchange, host: str, error: RoostError, *, closing: bool = False) -> None:
    """The sentence is in the body, which curl and git show, and in the status line, which pip, npm and apt show."""
    message = str(error)
    headers = [("x-roost-error", error.code), ("cache-control", "no-store")]
    if closing:
        headers.append(("connection", "close"))
    if is_model_host(host):  # OpenAI's clients read this shape too.
        kind = _API_ERROR_TYPES.get(error.status, "api_error")
        body = msgspec.json.encode({"type": "error", "error": {"type": kind, "message": message}})
        retry = "true" if error.status in _WORTH_RETRYING else "false"
        headers += [("content-type", "application/json"), ("x-should-retry", retry)]
    else:
        body = f"{message}\n".encode(errors="replace")
        headers.append(("content-type", "text/plain; charset=utf-8"))
    await exchange.reply(error.status, headers, body, message)


def note_failure(entry: LogEntry, error: RoostError) -> None:
    entry.outcome = "failed" if error.status >= 500 else "refused"
    entry.reason = str(error)


@contextlib.asynccontextmanager
async def answering(exchange: Exchange, entry: LogEntry) -> AsyncIterator[None]:
    """Tell the client and the log of an error. One that comes in mid-response breaks the response off."""
    try:
        yield
    except RoostError as error:
        note_failure(entry, error)
        if not exchange.status:
            await refuse(exchange, entry.host, error)
    finally:
        entry.status = exchange.status


MAX_METHOD_CHARACTERS = 20
_ECHOING_METHODS = ("TRACE", "TRACK", "CONNECT")


def check_request(exchange: Exchange) -> None:
    if not re.fullmatch(rf"[A-Z-]{{1,{MAX_METHOD_CHARACTERS}}}", exchange.method):
        raise RoostError("The request's method is not valid.")
    if exchange.method in _ECHOING_METHODS:
        raise ForbiddenError(f"roost does not pass {exchange.method} to an inspected host, which might echo a secret.")
    if not re.fullmatch(r"/[!-~]*", exchange.target):
        raise RoostError("The request's target must be a path, in ASCII with no spaces.")
