"""The process that serves file requests with the user's rights, on a link that it is given as standard input."""

import asyncio
import contextlib
import threading
from functools import partial

from roost_vm.guest.files import disk
from roost_vm.guest.files.draft import Draft
from roost_vm.guest.files.listing import Lister
from roost_vm.guest.helpers import answer_init
from roost_vm.link import Services, Stream
from roost_vm.link.messages.files import (
    FindFile,
    ListFolder,
    MakeFolder,
    MakeLink,
    MoveFile,
    ReadFile,
    RemoveFile,
    SetTimes,
    WriteFile,
)

CHUNK_BYTES = 256 * 1024


async def read_file(request: ReadFile, stream: Stream) -> None:
    path = disk.locate(request.path)
    found, file = await asyncio.to_thread(disk.open_to_read, path)
    with file, disk.explained(path):
        await stream.send(found)
        while data := await asyncio.to_thread(file.read, CHUNK_BYTES):
            await stream.write(data)


async def write_file(placing: threading.Lock, request: WriteFile, stream: Stream) -> None:
    with contextlib.closing(await asyncio.to_thread(Draft, request, placing)) as draft:
        await stream.send(draft.folder)
        async for data in stream:
            await asyncio.to_thread(draft.write, data)
        if not stream.is_closed:  # Only the host's own end of data says that the file is whole.
            await stream.send(await asyncio.to_thread(draft.commit))


async def serve() -> None:
    services, lister = Services(), Lister()
    services.call(FindFile, lambda request: asyncio.to_thread(disk.find, request))
    services.call(ListFolder, lambda request: asyncio.to_thread(lister.page, request))
    services.call(MakeFolder, lambda request: asyncio.to_thread(disk.make_folder, request))
    services.call(MakeLink, lambda request: asyncio.to_thread(disk.make_link, request))
    services.call(MoveFile, lambda request: asyncio.to_thread(disk.move, request))
    services.call(RemoveFile, lambda request: asyncio.to_thread(disk.remove, request))
    services.call(SetTimes, lambda request: asyncio.to_thread(disk.set_times, request))
    services.stream(ReadFile, read_file)
    services.stream(WriteFile, partial(write_file, threading.Lock()))
    await answer_init(services)


if __name__ == "__main__":
    asyncio.run(serve())
