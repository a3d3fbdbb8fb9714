"""A stand-in for the Firecracker program, for faults only. Its guest is roost's own, as a plain process.

Each line of the file `faults` beside the program names one: `silent-after-restore`, `fail-load`, `fail-save`,
`link-as-snapshot`, `refuse-boot` or `flood-console`.
"""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path


class Fake:
    def __init__(self, program):
        self._program = program
        self._state = "Not started"
        self._guest = None

    def _has(self, fault):
        return fault in (self._program.parent / "faults").read_text().split()

    async def serve_api(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
                length = int(head.partition("content-length:")[2].partition("\r")[0] or 0)
                path, body = head.split()[1], json.loads(await reader.readexactly(length) or "{}")
                with (self._program.parent / "requests").open("a") as requests:
                    print(json.dumps([path, body]), file=requests)
                fault = await self._handle(path, body)
                reply = json.dumps({"fault_message": fault} if fault else {"state": self._state})
                status = 400 if fault else 200
                writer.write(f"HTTP/1.1 {status} X\r\nContent-Length: {len(reply)}\r\n\r\n{reply}".encode())

    async def _handle(self, path, body):
        if path == "/actions":
            if self._has("refuse-boot"):
                return "Cannot load the kernel"
            await self._run(silent=False)
        elif path == "/vm":
            self._state = {"Paused": "Paused", "Resumed": "Running"}[body["state"]]
        elif path == "/snapshot/create":
            Path(body["snapshot_path"]).write_text("state")
            if self._has("fail-save"):
                return "No space left on device"
            if self._has("link-as-snapshot"):
                Path(body["mem_file_path"]).symlink_to(self._program.parent / "faults")
            else:
                Path(body["mem_file_path"]).write_bytes(b"used" * 1024 + bytes(4 << 20))
        elif path == "/snapshot/load":
            if self._has("fail-load"):
                print("The snapshot's checksum is wrong", flush=True)
                os._exit(1)
            await self._run(silent=self._has("silent-after-restore"))
        return None

    async def _run(self, silent):
        self._state, self._silent, self._held = "Running", silent, []
        self._vsock = await asyncio.start_unix_server(self._connect, "vsock.sock")
        if self._has("flood-console"):
            self._flooding = asyncio.create_task(_flood())

    async def _connect(self, reader, writer):
        from roost_vm.guest import commands
        from roost_vm.guest.children import Children
        from roost_vm.guest.guest import Guest
        from roost_vm.guest.space import PlainSpace
        from roost_vm.link.messages.template import TakeDisk, Warm

        if await reader.readline() != b"CONNECT 2024\n" or self._silent:
            self._held.append(writer)
            return
        if self._guest is None:
            self._guest = Guest(PlainSpace(Children(), os.getcwd(), {}), Path.cwd())
            commands.install(self._guest)
            for request in (Warm, TakeDisk):
                self._guest.services.call(request, lambda _: asyncio.sleep(0))
            self._guest.tasks.spawn(self._exit_when_asked())
        writer.write(b"OK 1073741824\n")
        self._guest.accept(reader, writer)

    async def _exit_when_asked(self):
        await self._guest.stopping.wait()
        os._exit(0)


async def _flood():
    for _ in range(2000):
        with contextlib.suppress(BlockingIOError):
            os.write(1, b"\x1b[2Jnoise\n" * 6000)
        await asyncio.sleep(0.01)


async def main():
    if "--version" in sys.argv:
        return print("Firecracker v1.17.0-fake")
    server = await asyncio.start_unix_server(Fake(Path(sys.argv[0])).serve_api, "api.sock")
    return await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
