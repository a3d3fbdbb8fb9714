"""The gateway's listening socket."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from aiohttp import StreamReader, web
from aiohttp.http_exceptions import BadHttpMessage

from roost_server.http.router import Router
from roost_vm.errors import RoostError

SHUTDOWN_SECONDS = 2
BACKLOG = 1024
HTTP_PORT = 80
MAX_HEAD_BYTES = 1024 * 1024
"""A browser keeps up to 180 cookies of 4 KiB for a host, and sends them in one header to each of its ports."""
HANDLER_OPTIONS: dict[str, Any] = {
    "access_log": None,  # Paths can hold tickets.
    "auto_decompress": False,  # A webhook's signature covers its body as it was sent.
    "max_line_size": MAX_HEAD_BYTES,
    "max_field_size": MAX_HEAD_BYTES,
}
"""For every server that browsers reach. Serve it on a `BoundedSite`."""


class BoundedSite(web.SockSite):
    """Limits the whole head of a request. aiohttp limits each line alone, and would hold over a hundred of them."""

    async def start(self) -> None:
        await web.BaseSite.start(self)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._accept, sock=self._sock, ssl=self._ssl_context, backlog=BACKLOG)

    def _accept(self) -> web.RequestHandler:
        assert self._runner.server
        handler: Any = self._runner.server()
        handler._parser = _BoundedParser(handler._parser, handler.force_close)
        return cast(web.RequestHandler, handler)


class _BoundedParser:
    """Counts the bytes that have yielded neither a request nor any of its body, which covers trailers too."""

    def __init__(self, parser: Any, hang_up: Callable[[], None]) -> None:
        self._parser = parser
        self._hang_up = hang_up
        self._body: StreamReader | None = None
        self._held = 0

    def feed_data(self, data: bytes) -> Any:
        if self._held > MAX_HEAD_BYTES:
            return (), False, b""  # It is refused already.
        before = self._body_bytes
        messages, *_ = result = self._parser.feed_data(data)
        self._held = 0 if messages or self._body_bytes > before else self._held + len(data)
        if messages:
            self._body = messages[-1][1]
        if self._held > MAX_HEAD_BYTES:
            if self._body and not self._body.is_eof():
                self._hang_up()  # Its handler is reading the body, and nothing else would end that.
            raise BadHttpMessage(f"The request's headers are over the limit of {MAX_HEAD_BYTES} bytes.")
        return result

    @property
    def _body_bytes(self) -> int:
        return self._body.total_bytes if self._body else 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)


def bind(host: str, port: int, setting: str = "--listen") -> socket.socket:
    """A listening socket, or an error that says which setting to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = {
            errno.EADDRINUSE: "the port is taken. Stop the program that has it, or choose another",
            errno.EACCES: (
                f"only root may. Run `echo net.ipv4.ip_unprivileged_port_start={min(port, HTTP_PORT)} | sudo tee "
                "/etc/sysctl.d/zz-roost.conf && sudo sysctl --system`, or choose another"
            ),
        }.get(error.errno or 0, "this host has no such address. Choose another")
        raise RoostError(f"Cannot listen on {host}:{port}: {cause} with {setting}.") from None


@contextlib.asynccontextmanager
async def serving(router: Router, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(router.application(), shutdown_timeout=SHUTDOWN_SECONDS, **HANDLER_OPTIONS)
    await runner.setup()
    try:
        await BoundedSite(runner, listener, ssl_context=router.site.tls).start()
        yield
    finally:
        await runner.cleanup()
