"""The route table, and what stands between a request and its handler: Host, Origin, the token, and errors."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from roost_server.allowance import Allowance
from roost_server.http.feed import Feed
from roost_server.http.routing import (
    LOCKED_OUT,
    MAX_SOCKET_MESSAGE_BYTES,
    Access,
    Call,
    Login,
    Route,
    decode_json,
    send_json,
)
from roost_server.http.site import Site
from roost_server.http.throttle import Throttle
from roost_vm.errors import ForbiddenError, LimitError, RoostError, UnauthorizedError
from roost_vm.tasks import first_of, within

AUTH_SECONDS = 10
PING_SECONDS = 20
MAX_SOCKETS_PER_USER = 1024
MAX_NAMELESS_SOCKETS = 256
HEALTH_PATH = "/healthz"
API_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_FOREIGN = web.RequestKey("foreign", bool)

Authenticate = Callable[[str], Awaitable[Login]]
WatchLockOut = Callable[[Callable[[], None], *tuple[str, ...]], contextlib.AbstractContextManager[None]]
"""While its block lasts, calls the function if a user or device with one of the ids is locked out."""
OtherHost = Callable[[web.Request], Awaitable[web.StreamResponse | None]]


class Auth(msgspec.Struct, tag="auth"):
    token: str


class Problem(msgspec.Struct):
    code: str
    message: str


class ErrorBody(msgspec.Struct):
    error: Problem


class SocketProblem(Problem, tag="error"):
    pass


class Router:
    def __init__(self, site: Site, feed: Feed, authenticate: Authenticate, watch: WatchLockOut) -> None:
        self.site = site
        self._feed = feed
        self.routes: list[Route] = []
        self.other_hosts: list[OtherHost] = []
        """Offered each request whose Host is not the gateway's own. One that does not know it returns None."""
        self.on_answered: list[Callable[[Route, int], None]] = []
        """Told each route's status."""
        self.sockets: dict[str, set[web.WebSocketResponse]] = {}
        """The open ones, by user id; public ones are under the empty id."""
        self._authenticate = authenticate
        self._watch = watch
        self._bad_tokens = Throttle()
        self._nameless = Allowance(MAX_NAMELESS_SOCKETS, "sockets from one address that have sent no token")

    def add(self, routes: object) -> None:
        """Add each method of `routes` that is marked as one, in the order of the source."""
        for name, member in vars(type(routes)).items():
            if rule := getattr(member, "rule", None):
                self.routes.append(Route(rule, getattr(routes, name)))

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        for route in self.routes:
            serve = self._serve_socket if route.rule.socket else self._serve
            app.router.add_route(route.rule.method, route.rule.path, partial(serve, route))
        app.on_response_prepare.append(_add_headers)
        app.on_shutdown.append(self._close_sockets)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            host = request.headers.get("Host", "")
            if not self.site.owns(host):
                return await self._serve_other_host(request, handler)
            origin = request.headers.get("Origin")
            if origin is not None and not self.site.accepts_origin(origin, host):
                raise ForbiddenError("Pages of another origin may not call roost. Behind a proxy, set public_url.")
            return await handler(request)
        except RoostError as error:
            return error_response(error.status, error.code, str(error))
        except web.HTTPClientError as error:
            return error_response(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}.")

    async def _serve_other_host(self, request: web.Request, own: Handler) -> web.StreamResponse:
        request[_FOREIGN] = True
        for serve in self.other_hosts:
            if (response := await serve(request)) is not None:
                return response
        if request.path == HEALTH_PATH:  # Load balancers ask by address.
            return await own(request)
        raise ForbiddenError("This server does not answer to that host name. Set public_url, or add to allowed_hosts.")

    async def _serve(self, route: Route, request: web.Request) -> web.StreamResponse:
        status = 500
        try:
            response = await self._answer(route, Call(request, self.site))
            status = response.status
        except RoostError as error:
            status = error.status
            if request.writer.output_size:  # Half an answer has gone: only a cut connection can say that it failed.
                if request.transport:
                    request.transport.abort()
                return web.Response(status=status)
            raise
        except ConnectionError:
            status = 499
            return web.Response(status=status)
        finally:
            for observer in self.on_answered:
                observer(route, status)
        return response

    async def _answer(self, route: Route, call: Call) -> web.StreamResponse:
        if route.rule.access is not Access.PUBLIC:
            await self._admit(route, call, call.bearer)
        if call.request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RoostError("The API takes no compressed body. Send it without Content-Encoding.")
        arguments = dict(call.request.match_info)
        if "body" in route.types:
            arguments["body"] = decode_json(await call.read(route.rule.max_body_bytes) or b"{}", route.types["body"])
        if route.rule.method == "GET" and route.rule.access is Access.ADMIN:
            self._feed.admin_looks(call.user.id)
        result = await route.handler(call, **arguments)
        if route.rule.method != "GET":
            self._feed.changed_for_admins()
        if route.rule.method != "GET" and route.rule.access is Access.ADMIN:
            self._feed.changed_by_admin()
        elif route.rule.method != "GET" and call.login:
            self._feed.changed(call.user.id, route.rule.path)
        if isinstance(result, web.StreamResponse):
            return result
        if result is None:
            return web.Response(status=204)
        return web.Response(body=msgspec.json.encode(result), content_type="application/json")

    async def authenticate(self, call: Call, token: str) -> Login:
        try:
            call.login = await self._authenticate(token) if token else None
        except UnauthorizedError:
            self._bad_tokens.attempt(call.address)
            raise
        return call.logged_in()

    async def _admit(self, route: Route, call: Call, token: str) -> Login:
        login = await self.authenticate(call, token)
        if route.rule.access is Access.ADMIN and not login.user.admin:
            raise ForbiddenError("Only an admin may do that.")
        return login

    async def _serve_socket(self, route: Route, request: web.Request) -> web.StreamResponse:
        call = Call(request, self.site)
        with call.nameless:
            call.nameless.enter_context(self._nameless.take(call.address))
            return await self._upgrade(route, call)

    async def _upgrade(self, route: Route, call: Call) -> web.StreamResponse:
        # aiohttp refuses a message of exactly `max_msg_size`.
        socket = web.WebSocketResponse(
            heartbeat=PING_SECONDS, max_msg_size=MAX_SOCKET_MESSAGE_BYTES + 1, compress=False
        )
        if not socket.can_prepare(call.request):
            raise RoostError("This route is a WebSocket.")
        try:
            await socket.prepare(call.request)
        except ConnectionError:  # The client left during the handshake.
            return web.Response(status=499)
        try:
            await self._converse(route, call, socket)
        except RoostError as error:
            with contextlib.suppress(ConnectionError):
                await send_json(socket, SocketProblem(error.code, str(error)))
            await socket.close(code=4000 + error.status)
        except ConnectionError:
            pass
        return socket

    async def _converse(self, route: Route, call: Call, socket: web.WebSocketResponse) -> None:
        ids: tuple[str, ...] = ()
        if route.rule.access is not Access.PUBLIC:
            login = await self._admit(route, call, await receive_token(call, socket))
            ids = (login.user.id, login.device.id)
        owner = ids[0] if ids else ""
        if ids and len(self.sockets.get(owner, ())) >= MAX_SOCKETS_PER_USER:
            raise LimitError(f"The limit of {MAX_SOCKETS_PER_USER} open sockets for one user is reached.")
        locked_out = asyncio.Event()
        self.sockets.setdefault(owner, set()).add(socket)
        try:
            with self._watch(locked_out.set, *ids):
                await first_of(route.handler(call, socket, **call.request.match_info), locked_out.wait())
        finally:
            self.sockets[owner].discard(socket)
            if not self.sockets[owner]:
                del self.sockets[owner]
        if locked_out.is_set():
            raise UnauthorizedError(LOCKED_OUT)

    async def _close_sockets(self, _: web.Application) -> None:
        closing = [socket.close(code=1001, drain=False) for sockets in self.sockets.values() for socket in sockets]
        with contextlib.suppress(TimeoutError):
            await within(asyncio.gather(*closing, return_exceptions=True), 1)


async def receive_token(call: Call, socket: web.WebSocketResponse) -> str:
    """Read the `auth` message that a client sends first."""
    with contextlib.suppress(TimeoutError, RoostError):
        async with asyncio.timeout(AUTH_SECONDS):
            message = await socket.receive()
        if message.type is web.WSMsgType.TEXT:
            auth: Auth = decode_json(message.data, Auth)
            call.nameless.close()
            return auth.token
    raise UnauthorizedError('The first message must be {"type": "auth", "token": ...}.')


def error_response(status: int, code: str, message: str) -> web.Response:
    body = msgspec.json.encode(ErrorBody(Problem(code, message)))
    return web.Response(status=status, body=body, content_type="application/json")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.pop("Server", None)
    if not request.get(_FOREIGN):
        for name, value in API_HEADERS.items():
            response.headers.setdefault(name, value)
