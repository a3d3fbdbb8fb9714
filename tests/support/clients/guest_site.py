"""A web server that tests run inside a machine. It prints its port and carries on in the background."""

import asyncio
import hashlib
import os
import socket
import sys

from aiohttp import WSMsgType, web

LIMITS = {"max_line_size": 2**20, "max_field_size": 2**20}

routes = web.RouteTableDef()
streams = set()


@routes.get("/")
async def index(request):
    return web.Response(
        text="<!doctype html><title>Site</title><h1>Hello from the machine</h1>", content_type="text/html"
    )


@routes.get("/lasting")
async def lasting(request):
    response = await index(request)
    response.headers["Cache-Control"] = "max-age=3600"
    return response


@routes.route("*", "/echo{rest:.*}")
async def echo(request):
    digest = hashlib.sha256(await request.read()).hexdigest()
    return web.json_response({"target": request.raw_path, "headers": dict(request.headers), "sha256": digest})


@routes.get("/headers")
async def headers(request):
    return web.Response(status=302 if "Location" in request.query else 200, headers=list(request.query.items()))


@routes.get("/packed")
async def packed(request):
    response = web.Response(text="squeeze " * 1000)
    response.enable_compression(web.ContentCoding.gzip)
    return response


@routes.get("/stream")
async def stream(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"first\n")
    if "cut" in request.query:
        request.transport.close()
    streams.add(response)
    try:
        await asyncio.Event().wait()
    finally:
        streams.discard(response)


@routes.get("/streams")
async def count_streams(request):
    return web.json_response(len(streams))


@routes.get("/garbage")
async def garbage(request):
    request.transport.write(b"SSH-2.0-not-http\r\n\r\n")
    return web.Response()


@routes.get("/socket")
async def websocket(request):
    page = web.WebSocketResponse(protocols=["echo"], max_msg_size=0)
    await page.prepare(request)
    await page.send_str(request.headers.get("Cookie", "no cookie"))
    async for message in page:
        if message.data == "close":
            await page.close(code=4321, message=b"as asked")
        elif message.data in ("break", "close bare"):
            request.transport.write(b"" if message.data == "break" else b"\x88\x00")
            request.transport.close()
        else:
            await (page.send_str if message.type is WSMsgType.TEXT else page.send_bytes)(message.data)
    return page


async def allow_localhost(request, response):
    """As an API does for its front end."""
    if (origin := request.headers.get("Origin", "")).startswith("http://localhost:"):
        response.headers.setdefault("Access-Control-Allow-Origin", origin)
        response.headers["Access-Control-Allow-Credentials"] = "true"


if __name__ == "__main__":
    listener = socket.create_server((sys.argv[1], 0), family=socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
    print(listener.getsockname()[1], flush=True)
    if os.fork() == 0:
        os.setsid()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        app = web.Application(client_max_size=2**28, handler_args=LIMITS)
        app.add_routes(routes)
        app.on_response_prepare.append(allow_localhost)
        web.run_app(app, sock=listener, print=None, handler_cancellation=True)
