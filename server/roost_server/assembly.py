"""The one place that puts the server together."""

import asyncio
import contextlib
import importlib
import importlib.util
import inspect
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from roost_server.accounts.routes import AccountRoutes, AdminRoutes
from roost_server.control import AskAddress, RemoveUser, serving_control
from roost_server.core import Core
from roost_server.gateway.app_files import AppFiles
from roost_server.gateway.listener import bind, serving
from roost_server.gateway.openapi import Description
from roost_server.settings import Settings
from roost_server.store.disk import make_state_dir, state_lock

ORDER = [
    "machines",
    "terminals",
    "files",
    "previews",
    "ssh",
    "egress",
    "inbox",
    "push",
    "memory",
    "tools",
    "browser",
    "fleet",
    "deploy",
    "operations",
]


@dataclass(frozen=True)
class Server:
    core: Core
    parts: SimpleNamespace


async def build_parts(core: Core) -> SimpleNamespace:
    built: dict[str, object] = {"core": core}
    waiting = {
        name: importlib.import_module(f"roost_server.{name}.part").build
        for name in ORDER
        if (Path(__file__).parent / name / "part.py").exists()
    }
    while name := next((n for n, f in waiting.items() if set(inspect.signature(f).parameters) <= set(built)), None):
        build = waiting.pop(name)
        built[name] = await build(**{need: built[need] for need in inspect.signature(build).parameters})
    return SimpleNamespace(**built)


@contextlib.asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[Server]:
    """A server that holds the state folder and answers the operator's commands, with nothing started."""
    async with contextlib.AsyncExitStack() as lifetime:
        make_state_dir(settings.state_dir)
        lifetime.enter_context(state_lock(settings.state_dir))
        core = Core(settings, lifetime)
        core.router.add(AccountRoutes(core.accounts, core.audit))
        core.router.add(AdminRoutes(core.accounts, core.audit))
        core.router.add(core.feed)
        core.router.add(Description(core.router))
        core.control.call(RemoveUser, lambda request: core.accounts.remove_user(request.user_id))
        core.control.call(AskAddress, lambda _: asyncio.sleep(0, core.site.url))
        parts = await build_parts(core)
        lifetime.push_async_callback(core.tasks.close)
        for stop in core.on_stopping:
            lifetime.push_async_callback(stop)
        await lifetime.enter_async_context(serving_control(settings.state_dir, core.control))
        yield Server(core, parts)


@contextlib.asynccontextmanager
async def run_server(settings: Settings, app_files: AppFiles | None = None) -> AsyncIterator[Server]:
    """Answer requests for as long as the block lasts."""
    async with open_server(settings) as server:
        core = server.core
        with bind(core.site.host, core.site.port) as listener:
            core.site.port = listener.getsockname()[1]
            core.router.add(app_files or AppFiles())
            for start in core.on_started:
                await start()
            async with serving(core.router, listener):
                yield server
