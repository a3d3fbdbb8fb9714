"""The way out for a guest that cannot capture ports: a proxy on loopback, named in `HTTPS_PROXY`."""

import asyncio
import contextlib

from roost_vm.guest.capture.listeners import BACKLOG, REQUEST_WAIT_SECONDS, carry
from roost_vm.guest.guest import Guest

_REFUSAL = b"HTTP/1.1 403 roost passes only HTTPS on port 443\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


async def listen(guest: Guest) -> None:
    server = await asyncio.start_server(
        lambda *ends: guest.tasks.spawn(_serve(guest, *ends)), "127.0.0.1", 0, backlog=BACKLOG
    )
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    for name, value in {"https_proxy": url, "http_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}.items():
        guest.space.environment |= {name: value, name.upper(): value}
    guest.space.environment["NODE_USE_ENV_PROXY"] = "1"

    async def keep_open() -> None:
        with contextlib.closing(server):
            await guest.stopping.wait()

    guest.tasks.spawn(keep_open())


async def _serve(guest: Guest, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """The host named in CONNECT is not used: as with capture, the TLS hello names the destination."""
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        async with asyncio.timeout(REQUEST_WAIT_SECONDS):
            method, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
        if method == b"CONNECT" and rest.partition(b" ")[0].endswith(b":443"):
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            await carry(guest, reader, writer)
        else:
            writer.write(_REFUSAL)
