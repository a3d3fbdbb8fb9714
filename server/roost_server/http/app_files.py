"""Serving the app's bundle, and the health check."""

from pathlib import Path

from aiohttp import web

from roost_server.http.router import HEALTH_PATH
from roost_server.http.routing import Access, Call, route
from roost_vm.errors import NotFoundError, UnavailableError

BUNDLE = Path(__file__).with_name("static")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "font-src 'self'; connect-src 'self'; manifest-src 'self'; worker-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)
CONTENT_TYPES = {".webmanifest": "application/manifest+json", ".js": "text/javascript"}


class AppFiles:
    def __init__(self, bundle: Path = BUNDLE) -> None:
        self.bundle = bundle

    @route("GET", HEALTH_PATH, access=Access.PUBLIC)
    async def health(self, call: Call) -> web.Response:
        """200 once the server is ready."""
        return web.Response(text="ok\n")

    @route("GET", "/", access=Access.PUBLIC)
    async def index(self, call: Call) -> web.StreamResponse:
        """The app."""
        if not (self.bundle / "index.html").is_file():
            raise UnavailableError("The app has not been built. Run `make app` in the checkout.")
        return await self.file(call, "index.html")

    @route("GET", r"/{name:(?:assets/|icons/)?[\w-][\w.-]{0,100}\.\w{1,12}}", access=Access.PUBLIC)
    async def file(self, call: Call, name: str) -> web.StreamResponse:
        """One of the app's files. Those under `assets/` are named by their content, and never change."""
        path = self.bundle / name
        if not path.is_file():
            raise NotFoundError("There is no such file.")
        headers = {
            "Cache-Control": "public, max-age=31536000, immutable" if name.startswith("assets/") else "no-cache",
            "Content-Security-Policy": POLICY,
            "Cross-Origin-Opener-Policy": "same-origin",
        }
        if path.suffix in CONTENT_TYPES:
            headers["Content-Type"] = CONTENT_TYPES[path.suffix]
        return web.FileResponse(path, headers=headers)
