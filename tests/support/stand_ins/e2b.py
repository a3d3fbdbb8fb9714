"""A stand-in for E2B on loopback: its REST API, envd's two calls that roost uses, and its proxy to a sandbox's port.

The routes and fields are those of the SDK's generated client. A sandbox is a bubblewrap container with no network,
which really runs the commands it is sent. Template steps are recorded and not run: in their place a sandbox has the
host's /usr and this Python's libraries.
"""

import asyncio
import base64
import contextlib
import json
import os
import secrets
import shutil
import struct
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from roost_vm.drivers.process import Process
from roost_vm.drivers.sandbox import freezer
from roost_vm.drivers.sandbox.layout import PYTHON, shared_layout
from roost_vm.tasks import first_of
from tests.support.common.waiting import eventually
from tests.support.stand_ins import e2b_vm

KEY = "e2b_stand_in_key"
OTHER_TEAMS_KEY = "e2b_other_teams_key"
ENVD_PORT = "49983"


class Vm:
    def __init__(self, folder, request, key):
        self.id, self.request, self.key = folder.name, request, key
        self.unresponsive = False
        self.root, self.token, self.envd_token = folder / "root", secrets.token_hex(8), secrets.token_hex(8)
        self.process, self.paused, self.calls, self.boots = None, False, set(), 0
        self._stopped = []
        self._layout = shared_layout()
        self._switching = asyncio.Lock()
        self._layout.binds = [bind for bind in self._layout.binds if not bind.target.startswith("/opt/roost/code")]
        for name in ("home/user", "tmp", "run", "mnt", "opt/roost/code"):
            (self.root / name).mkdir(parents=True)
        for target, text in self._layout.files.items():
            self._made(target).write_text(text.replace("root:/root:", "root:/home/user:"))
        for target, text in self._layout.links.items():
            self._made(target).symlink_to(text)
        shutil.copy(e2b_vm.__file__, self.root / "init.py")

    def _made(self, target):
        path = self.root / target.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    async def boot(self):
        await self.power_off()
        (self.root / "init.sock").unlink(missing_ok=True)
        argv = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--die-with-parent"]
        argv += ["--cap-drop", "ALL", "--cap-add", "CAP_NET_ADMIN", "--bind", self.root, "/", "--tmpfs", "/run"]
        argv += ["--proc", "/proc", "--dev", "/dev"]
        argv += [word for bind in self._layout.binds for word in ("--ro-bind", bind.source, bind.target)]
        environment = {"HOME": "/home/user", "PATH": "/usr/bin:/bin:/usr/sbin"}
        self.process = Process.spawn(
            [*argv, PYTHON, "/init.py", "/init.sock"], self.root.parent / "pid", env=environment
        )
        self.paused, self.unresponsive, self.boots = False, False, self.boots + 1
        await eventually(lambda: (self.root / "init.sock").exists())

    async def open(self, request):
        folder = os.open(self.root, os.O_PATH)
        try:
            reader, writer = await asyncio.open_unix_connection(f"/proc/self/fd/{folder}/init.sock")
        finally:
            os.close(folder)
        writer.write(json.dumps(request).encode() + b"\n")
        return reader, writer

    def _cut(self):
        for transport in self.calls:
            transport.abort()

    async def pause(self, memory=True):
        async with self._switching:  # The cut makes the driver ask for a resume at once.
            self.paused = True
            self._cut()
            await (freezer.freeze(self.process.pid, self._stopped.extend) if memory else self.power_off())

    async def resume(self, memory=True):
        async with self._switching:
            if not (memory and self.process):
                await self.boot()
            freezer.thaw(self.process.pid, self._stopped)
            self.paused, self._stopped = False, []

    def snapshot_files(self):
        shutil.copytree(self.root, self.root.with_name("snapshot"), symlinks=True, ignore=lambda *_: ["init.sock"])

    async def crash(self):
        """What is left of it is its last snapshot, which E2B shows as a paused sandbox."""
        async with self._switching:
            self.paused = True
            await self.power_off()
            shutil.rmtree(self.root)
            self.root.with_name("snapshot").rename(self.root)

    async def power_off(self):
        self._cut()
        process, self.process = self.process, None
        if process:
            for init in freezer.generations(process.pid)[0]:
                await Process(init.pid).stop()
            await process.stop()


def refuse(kind, message, **more):
    body = {"code": kind.status_code, "message": message} | more
    return kind(text=json.dumps(body), content_type="application/json")


class StandIn:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.sandboxes, self.templates = {}, {}
        self.leases = []
        self.build_error = None
        self.away = False

    def application(self):
        app = web.Application(middlewares=[self._guard], client_max_size=1 << 26)
        app.add_routes(
            [
                web.post("/v3/templates", self._new_template),
                web.post("/v2/templates/{name}/builds/{build}", self._start_build),
                web.get("/templates/{name}/builds/{build}/status", self._build_status),
                web.get("/v2/sandboxes", self._list),
                web.post("/v2/sandboxes", self._create),
                web.post("/v2/sandboxes/{id}/connect", self._connect),
                web.post("/sandboxes/{id}/pause", self._pause),
                web.delete("/sandboxes/{id}", self._kill),
                web.post("/files", self._write_file),
                web.post("/process.Process/Start", self._run),
                web.get("/", self._proxy),
            ]
        )
        return app

    @web.middleware
    async def _guard(self, request, handler):
        headers = request.headers
        if self.away:
            raise refuse(web.HTTPInternalServerError, "The service is away")
        if "E2b-Sandbox-Id" not in headers:
            if headers.get("X-API-Key") not in (KEY, OTHER_TEAMS_KEY):
                raise refuse(web.HTTPUnauthorized, "Invalid API key")
            return await handler(request)
        vm = self.sandboxes.get(headers["E2b-Sandbox-Id"])
        if vm is None or vm.paused:
            raise refuse(web.HTTPBadGateway, "The sandbox was not found")
        if headers["E2b-Sandbox-Port"] == ENVD_PORT:
            allowed = headers.get("X-Access-Token") == vm.envd_token
        else:
            public = vm.request.get("network", {}).get("allowPublicTraffic", True)
            allowed = public or headers.get("e2b-traffic-access-token") == vm.token
        if not allowed:
            raise refuse(web.HTTPForbidden, "The sandbox is secured with an access token")
        return await handler(request)

    def _vm(self, request):
        vm = self.sandboxes.get(request.match_info.get("id") or request.headers["E2b-Sandbox-Id"])
        if vm is None or ("id" in request.match_info and vm.key != request.headers["X-API-Key"]):
            raise refuse(web.HTTPNotFound, "The sandbox was not found")
        return vm

    async def _new_template(self, request):
        body = await request.json()
        if body["cpuCount"] > 1 and body["cpuCount"] % 2:
            raise refuse(web.HTTPBadRequest, "CPU count must be 1 or an even number")
        if body["memoryMB"] > 8192:
            raise refuse(web.HTTPBadRequest, "Memory can't be higher than 8192 MiB")
        self.templates[body["name"]] = body
        names = {"names": [body["name"]], "aliases": [body["name"]], "tags": [], "public": False}
        return web.json_response({"templateID": body["name"], "buildID": "build"} | names, status=202)

    async def _start_build(self, request):
        self.templates[request.match_info["name"]] |= await request.json() | {"ready": not self.build_error}
        return web.Response(status=202)

    async def _build_status(self, request):
        outcome = (
            {"status": "error", "reason": {"message": self.build_error}} if self.build_error else {"status": "ready"}
        )
        names = {"templateID": request.match_info["name"], "buildID": "build"}
        return web.json_response({"logs": [], "logEntries": []} | names | outcome)

    def _describe(self, vm, status):
        tokens = {"envdAccessToken": vm.envd_token, "trafficAccessToken": vm.token}
        names = {"templateID": vm.request["templateID"], "sandboxID": vm.id, "clientID": "c", "envdVersion": "0.6.7"}
        return web.json_response(names | tokens, status=status)

    async def _list(self, request):
        wanted, found = dict(parse_qsl(request.query["metadata"])), []
        for vm in self.sandboxes.values():
            if vm.key == request.headers["X-API-Key"] and wanted.items() <= vm.request["metadata"].items():
                names = {"templateID": "t", "sandboxID": vm.id, "clientID": "c", "envdVersion": "0.6.7"}
                sizes = {"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024, "pausedRetentionSeconds": None}
                times = {"startedAt": "2026-01-01T00:00:00Z", "endAt": "2026-01-01T00:00:00Z", "expiresAt": None}
                found.append(names | sizes | times | {"state": "paused" if vm.paused else "running"})
        return web.json_response(found)

    async def _create(self, request):
        body = await request.json()
        if not self.templates.get(body["templateID"], {}).get("ready"):
            raise refuse(web.HTTPNotFound, f"template '{body['templateID']}' not found")
        vm = Vm(self.folder / secrets.token_hex(6), body, request.headers["X-API-Key"])
        self.sandboxes[vm.id] = vm
        await vm.boot()
        return self._describe(vm, 201)

    async def _connect(self, request):
        vm, body = self._vm(request), await request.json()
        self.leases.append(body["timeout"])
        if not vm.paused:
            return self._describe(vm, 200)
        import e2b

        memory = body.get("memory", True)
        if memory and vm.unresponsive:
            code = e2b.GuestUnresponsiveException.code
            raise refuse(web.HTTPConflict, "The sandbox cannot be resumed with its memory", error_code=code)
        if not memory and vm.process and not vm.unresponsive:
            raise refuse(web.HTTPBadRequest, "Resuming without memory is not enabled for this team")
        await vm.resume(memory)
        return self._describe(vm, 201)

    async def _pause(self, request):
        vm = self._vm(request)
        if vm.paused:
            raise refuse(web.HTTPConflict, "The sandbox is already paused")
        await vm.pause((await request.json()).get("memory", True))
        return web.Response(status=204)

    async def _kill(self, request):
        await self.lose(self._vm(request))
        return web.Response(status=204)

    async def lose(self, vm):
        await self.sandboxes.pop(vm.id).power_off()

    async def _write_file(self, request):
        path = request.query["path"]
        (self._vm(request).root / path.lstrip("/")).write_bytes((await request.post())["file"].file.read())
        return web.json_response([{"name": Path(path).name, "type": "file", "path": path}])

    async def _run(self, request):
        """Connect's streaming protocol, with its JSON codec: each message follows a flag and a length."""
        process = json.loads((await request.read())[5:])["process"]
        reader, writer = await self._vm(request).open({"argv": [process["cmd"], *process["args"]]})
        with contextlib.closing(writer):
            status, errors = json.loads(await reader.read())
        events = [{"start": {"pid": 2}}, {"data": {"stderr": base64.b64encode(errors.encode()).decode()}}]
        events.append({"end": {"exitCode": status, "exited": True, "status": f"exit status {status}"}})
        messages = [(0, json.dumps({"event": event}).encode()) for event in events] + [(2, b"{}")]
        body = b"".join(struct.pack(">BI", flag, len(data)) + data for flag, data in messages)
        return web.Response(body=body, content_type="application/connect+json")

    async def _proxy(self, request):
        vm, port = self._vm(request), int(request.headers["E2b-Sandbox-Port"])
        reader, writer = await vm.open({"port": port})
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        writer.write(f"GET / HTTP/1.1\r\n{head}\r\n".encode())
        # From here on the connection carries plain bytes, which aiohttp must not read.
        transport, incoming = request.transport, asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(incoming)
        http_protocol = transport.get_protocol()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        outgoing = asyncio.StreamWriter(transport, protocol, incoming, asyncio.get_running_loop())
        vm.calls.add(transport)
        try:
            await first_of(e2b_vm.copy(incoming, writer), e2b_vm.copy(reader, outgoing))
        finally:
            vm.calls.discard(transport)
            http_protocol.connection_lost(None)
        return web.Response()


@pytest.fixture
async def e2b_service(tmp_path, monkeypatch):
    """Ask for it before any server, so that it is still there when the server stops."""
    service = StandIn(tmp_path / "e2b")
    runner = web.AppRunner(service.application(), access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    for name, value in {"E2B_API_URL": service.url, "E2B_SANDBOX_URL": service.url, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    yield service
    for vm in list(service.sandboxes.values()):
        await service.lose(vm)
    await runner.cleanup()
