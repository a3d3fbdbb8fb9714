"""The gateway's listening socket."""

import contextlib
import errno
import socket
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from roost_server.gateway.router import Router
from roost_vm.errors import RoostError

SHUTDOWN_SECONDS = 2
BACKLOG = 1024
HTTP_PORT = 80
MAX_HEAD_LINE_BYTES = 768 * 1024
"""A browser keeps up to 180 cookies of 4 KiB for a host, and sends them in one header to each of its ports."""
MAX_HEADERS = 64
HANDLER_OPTIONS: dict[str, Any] = {
    "access_log": None,  # Paths can hold tickets.
    "max_line_size": MAX_HEAD_LINE_BYTES,
    "max_field_size": MAX_HEAD_LINE_BYTES,
    "max_headers": MAX_HEADERS,
}
"""For every server that browsers reach."""


def bind(host: str, port: int, setting: str = "--listen") -> socket.socket:
    """A listening socket, or an error that says which setting to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = {
            errno.EADDRINUSE: "the port is taken. Stop the program that has it, or choose another",
            errno.EACCES: (
                f"only root may. Run `sudo sysctl -w net.ipv4.ip_unprivileged_port_start={min(port, HTTP_PORT)}` "
                "and put that setting in /etc/sysctl.d/ to keep it, or choose another"
            ),
        }.get(error.errno or 0, "this host has no such address. Choose another")
        raise RoostError(f"Cannot listen on {host}:{port}: {cause} with {setting}.") from None


@contextlib.asynccontextmanager
async def serving(router: Router, listener: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(router.application(), shutdown_timeout=SHUTDOWN_SECONDS, **HANDLER_OPTIONS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=router.site.tls, backlog=BACKLOG).start()
        yield
    finally:
        await runner.cleanup()
