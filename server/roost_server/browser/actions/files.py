"""The actions of the `browser` namespace that move files. Every path is one in the user's machine."""

import asyncio
import contextlib
import mimetypes
import os
import posixpath
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from roost_harness.text import headline
from roost_server.browser.actions.driving import PageDriver
from roost_server.browser.actions.options import Fetch, Saved, Screenshot, Seen, Upload
from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.leases import secrecy
from roost_server.browser.leases.lease import Lease
from roost_server.browser.leases.leases import Leases
from roost_server.browser.leases.tabs import web_address
from roost_server.tools.actions import action
from roost_server.tools.context import MAX_FILE_BYTES, Context
from roost_vm.errors import ForbiddenError, RoostError, TooLargeError
from roost_vm.tasks import first_of

if TYPE_CHECKING:
    from playwright.async_api import Download, ElementHandle, FilePayload

DOWNLOAD_START_SECONDS = 30
SIZE_CHECK_SECONDS = 0.1
MAX_NAME_CHARS = 80


class FileActions:
    def __init__(self, driver: PageDriver, leases: Leases) -> None:
        self._driver = driver
        self._leases = leases

    @action()
    async def screenshot(self, context: Context, options: Screenshot) -> Saved:
        """Save a picture of the page in the machine. Secrets are covered."""
        lease = self._driver.lease(context, options)
        async with lease.acting(changing=False):
            await secrecy.remember_fields(lease)
            page, hide = await lease.tabs.current(), await self._driver.hider(lease)
            image = await secrecy.picture(page, hide, whole=options.full_page)
        return Saved(await context.write_file(options.path, image), len(image))

    @action(asks=True)
    async def upload(self, context: Context, options: Upload) -> Seen:
        """Give files of the machine to a file field, or to the button that asks for them."""
        lease, room = self._driver.lease(context, options), MAX_FILE_BYTES
        files: list[FilePayload] = []
        for path in options.path:
            data, kind = await context.read_file(path, room), mimetypes.guess_type(path)[0]
            files.append({"name": posixpath.basename(path), "mimeType": kind or "", "buffer": data})
            room -= len(data)

        async def choose(element: "ElementHandle") -> Seen:
            async with (await lease.tabs.current()).expect_file_chooser() as chooser:
                await lease.tabs.perform(element.click())
            await lease.tabs.perform((await chooser.value).set_files(files))
            return await self._driver.settled(lease)

        return await self._driver.operate(context, lease, options.ref, choose)

    @action(asks=True)
    async def download(self, context: Context, options: Fetch) -> Saved:
        """Save in the machine the file that a click on an element, or an address, offers."""
        if bool(options.ref) == bool(options.url):
            raise RoostError("Give either --ref or --url.")
        lease = self._driver.lease(context, options)

        async def visit() -> None:
            try:
                await lease.tabs.go(web_address(options.url or ""))
            except PageError as error:
                if "Download is starting" not in str(error) and "ERR_ABORTED" not in str(error):
                    raise
            else:
                raise RoostError("That address is a page and not a download. It is open now: use `browser read`.")

        if options.ref:
            name, data = await self._driver.operate(
                context,
                lease,
                options.ref,
                lambda element: self._receive(lease, lambda: lease.tabs.perform(element.click())),
            )
        else:
            async with lease.acting():
                name, data = await self._receive(lease, visit)
        path = await context.write_file(options.path or name, data, "replace" if options.path else "rename")
        return Saved(path, len(data))

    async def _receive(self, lease: Lease, start: Callable[[], Awaitable[None]]) -> tuple[str, bytes]:
        wanted: asyncio.Future[Download] = asyncio.get_running_loop().create_future()
        lease.tabs.wanted_download = wanted
        try:
            await start()
            if not (await asyncio.wait([wanted], timeout=DOWNLOAD_START_SECONDS))[0]:
                raise RoostError("That began no download.")
            download = wanted.result()
            folder = await self._leases.downloads(lease.claim.user_id)
            await first_of(download.path(), _watch_size(folder))
            data = await asyncio.to_thread(read_download, folder / (await download.path()).name)
        finally:
            lease.tabs.wanted_download = None
            if wanted.done():
                with contextlib.suppress(PageError), explained():
                    await wanted.result().cancel()
                    await wanted.result().delete()
        hide = await self._driver.hider(lease)
        if await asyncio.to_thread(hide.long_only().spans, data.decode(errors="replace")):
            raise ForbiddenError("The file holds one of the user's secrets or cookies, so it was not saved.")
        stem, suffix = posixpath.splitext(hide(download.suggested_filename).replace("/", "_").lstrip(".~- "))
        return (headline(stem, MAX_NAME_CHARS) or "download") + headline(suffix, 10), data


def read_download(path: Path) -> bytes:
    """The browser writes this folder, so a link in it is not followed and a pipe is not waited for."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) or b""
    except OSError:
        raise PageError("The download left no file. Try it again.") from None
    _check_size(len(data))
    return data


async def _watch_size(folder: Path) -> None:
    while True:
        with contextlib.suppress(OSError):  # Files come, go and are renamed meanwhile.
            _check_size(max((path.lstat().st_size for path in folder.iterdir()), default=0))
        await asyncio.sleep(SIZE_CHECK_SECONDS)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLargeError(f"The download is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
