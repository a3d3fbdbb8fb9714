"""PID 1 of a stand-in E2B sandbox. Each connection to its socket sends a line of JSON: a command, or a port."""

import asyncio
import contextlib
import json
import os
import sys


async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def answer(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        request = json.loads(await reader.readline())
        if "port" in request:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", request["port"])
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        else:
            process = await asyncio.create_subprocess_exec(*request["argv"], stderr=asyncio.subprocess.PIPE)
            errors = await process.stderr.read()
            writer.write(json.dumps([await process.wait(), errors.decode()]).encode())


async def main():
    server = await asyncio.start_unix_server(answer, draft := f"{sys.argv[1]}.new")
    os.rename(draft, sys.argv[1])  # Whoever sees the name can connect.
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
