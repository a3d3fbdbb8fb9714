"""Visiting a server over HTTPS as a phone would, with every name leading to loopback."""

import asyncio
import contextlib
import hashlib
import os
import random
import socket
import ssl
import subprocess

import aiohttp
from aiohttp.abc import AbstractResolver
from cryptography import x509

from tests.support.clients.access import box_of
from tests.support.clients.api import Api
from tests.support.common.waiting import eventually

UPLOAD_BYTES = 3 * 1024 * 1024  # Above nginx's default limit.


class _Loopback(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


def browser(trust, source="127.0.0.1"):
    """A session with a cookie jar, which checks certificates by `trust` and calls from the address `source`."""
    connector = aiohttp.TCPConnector(ssl=trust, resolver=_Loopback(), local_addr=(source, 0))
    return aiohttp.ClientSession(connector=connector)


async def presented(trust, name, port):
    """The certificate that a new connection is shown, which must be good for `name`."""
    _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=trust, server_hostname=name)
    certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return x509.load_der_x509_certificate(certificate)


@contextlib.asynccontextmanager
async def running(*command, ports, log, **variables):
    """Run a server program for the length of the block, which starts once its loopback `ports` accept."""
    with log.open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *map(str, command), stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=os.environ | variables
        )

    def accepts(port):
        assert process.returncode is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await eventually(lambda: all(map(accepts, ports)))
        yield
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()


def trusting(ca_file):
    return ssl.create_default_context(cafile=ca_file)


async def use_everything(server, user, session, url):
    """Through `url`: a WebSocket, an upload and its download, and a preview with a stream, an upload and a WebSocket.

    Returns the preview's origin.
    """
    phone, data = Api(session, url, user.token, user.id), random.Random(0).randbytes(UPLOAD_BYTES)
    async with phone.socket("/api/v1/feed", origin=url) as feed:
        assert await feed.receive_json() == {"type": "ready"}

    async def pieces():
        for start in range(0, len(data), 2**18):
            yield data[start : start + 2**18]

    await phone.put("/api/v1/files/content", data=pieces(), params={"path": "big"}, headers={"Origin": url})
    assert await phone.get("/api/v1/files/content", params={"path": "big"}) == data

    port = await (await box_of(server, phone)).start_site()
    link = await phone.post("/api/v1/previews", {"port": port})
    origin = link["origin"]
    assert origin.startswith("https://")
    assert origin != url
    async with session.get(origin) as stranger:
        assert stranger.status == 401
    async with session.get(link["url"]) as entered:
        assert "Secure" in entered.headers["Set-Cookie"]
    async with session.post(f"{origin}/echo", data=pieces()) as echoed:
        assert (await echoed.json())["sha256"] == hashlib.sha256(data).hexdigest()
    async with session.get(f"{origin}/stream") as endless:
        assert await endless.content.readline() == b"first\n"

    async def stream_ended():
        async with session.get(f"{origin}/streams") as count:
            return await count.json() == 0

    await eventually(stream_ended)
    async with session.ws_connect(f"{origin}/socket", origin=origin) as preview:
        assert await preview.receive_str() == "no cookie"
        await preview.send_str("there and back")
        assert await preview.receive_str() == "there and back"
    return origin
