"""The routes of MCP servers. None returns a credential, and none can name a command."""

from urllib.parse import quote, urlencode

from aiohttp import web
from yarl import URL

from roost_server.accounts.audit import AuditLog
from roost_server.conversations.approvals import Approvals
from roost_server.egress.egress import Egress
from roost_server.http.routing import Access, Call, route
from roost_server.http.tickets import Tickets
from roost_server.tools.catalog import Catalog
from roost_server.tools.mcp import oauth
from roost_server.tools.mcp.local import LocalServers
from roost_server.tools.mcp.records import NewServer, NewToken, Remote, Return, ServerView, SignIn
from roost_server.tools.mcp.remote import RemoteServers
from roost_vm.errors import ForbiddenError, RoostError, UnauthorizedError

SIGN_IN_SECONDS = 900


class McpRoutes:
    def __init__(
        self,
        audit: AuditLog,
        tickets: Tickets,
        egress: Egress,
        approvals: Approvals,
        catalog: Catalog,
        local: LocalServers,
        remote: RemoteServers,
    ) -> None:
        self._audit = audit
        self._tickets = tickets
        self._egress = egress
        self._approvals = approvals
        self._catalog = catalog
        self._local = local
        self._remote = remote

    @route("GET", "/api/v1/tools/mcp")
    async def all(self, call: Call) -> list[ServerView]:
        """The operator's MCP servers that you may use, then your own."""
        local = [
            ServerView(
                each.name, None, "failed" if each.unavailable else "ready", False, [a.name for a in each.actions]
            )
            for each in await self._local.namespaces(call.user.id)
        ]
        return [*local, *map(self._view, (await self._remote.all(call.user.id)).values())]

    @route("POST", "/api/v1/tools/mcp")
    async def add(self, call: Call, body: NewServer) -> ServerView:
        """Add a remote MCP server. If its state is `sign_in`, ask for a sign-in next."""
        self._catalog.check_name(body.name)
        view = self._view(await self._remote.add(call.user.id, body))
        await self._audit.record_call(call, "mcp.add", f"{view.name} at {view.host}")
        return view

    @route("DELETE", "/api/v1/tools/mcp/{name}")
    async def remove(self, call: Call, name: str) -> None:
        """Forget a server, its credentials, and the rules that always allowed its actions."""
        await self._remote.get(call.user.id, name)
        await self._remote.remove(call.user.id, name)
        for rule in await self._approvals.rules(call.user.id):
            if rule.kind == "action" and rule.subject.startswith(f"{name} "):
                await self._approvals.remove_rule(call.user.id, rule.id)
        await self._audit.record_call(call, "mcp.remove", name)

    @route("PUT", "/api/v1/tools/mcp/{name}/token")
    async def replace_token(self, call: Call, name: str, body: NewToken) -> ServerView:
        """Give a server a new bearer token. It is kept only if the server accepts it, and your rules stay."""
        view = self._view(await self._remote.replace_token(call.user.id, name, body))
        await self._audit.record_call(call, "mcp.token", name)
        return view

    @route("POST", "/api/v1/tools/mcp/{name}/refresh")
    async def refresh(self, call: Call, name: str) -> ServerView:
        """Ask a server for its tools again."""
        return self._view(await self._remote.relist(call.user.id, name))

    @route("POST", "/api/v1/tools/mcp/{name}/sign-in")
    async def sign_in(self, call: Call, name: str) -> SignIn:
        """Begin OAuth. Send the browser to the address that this gives."""
        remote = await self._remote.get(call.user.id, name)
        async with self._egress.session(call.user.id, oauth.TIMEOUT) as session:
            attempt = await oauth.begin(session, call.user.id, remote, call.base_url)
        return SignIn(attempt.url(self._tickets.issue(call.user.id, attempt, SIGN_IN_SECONDS)))

    @route("GET", oauth.CLIENT_PATH, access=Access.PUBLIC)
    async def client(self, call: Call) -> web.Response:
        """roost's client id metadata document, for an authorization server that takes no registrations."""
        return web.json_response(
            oauth.describe_client(call.base_url) | {"client_id": call.base_url + oauth.CLIENT_PATH}
        )

    @route("GET", oauth.CALLBACK_PATH, access=Access.PUBLIC)
    async def callback(self, call: Call) -> web.Response:
        """Where an authorization server sends the browser back to. It only passes the answer on to the app.

        The app's own token then shows that whoever signed in is the user who began, which takes no cookie.
        """
        answer = {name: value[:4000] for name in Return.__struct_fields__ if (value := call.query(name))}
        place = f"/#/settings/mcp?{urlencode(answer, quote_via=quote)}"
        return web.Response(status=303, headers={"Location": place})

    @route("POST", "/api/v1/tools/oauth/finish")
    async def finish(self, call: Call, body: Return) -> ServerView:
        """Finish OAuth with what the browser came back with."""
        try:
            attempt = self._tickets.redeem(body.state, oauth.Attempt)
        except UnauthorizedError:  # Which the app would take for its own token being refused.
            raise RoostError("That sign-in was used already or has expired. Sign in again.") from None
        if attempt.user_id != call.user.id:
            raise ForbiddenError("That sign-in was begun by another user, so it was dropped.")
        async with self._egress.session(call.user.id, oauth.TIMEOUT) as session:
            grant = await oauth.finish(session, attempt, body)
        view = self._view(await self._remote.signed_in(call.user.id, attempt.server, grant))
        await self._audit.record_call(call, "mcp.sign_in", view.name)
        return view

    def _view(self, remote: Remote) -> ServerView:
        actions = [action.name for action in self._remote.namespace(remote).actions]
        given = remote.given
        return ServerView(
            given.name,
            URL(given.url).host,
            "sign_in" if remote.signed_out else "ready",
            not given.token,
            actions,
            remote.version,
            remote.missing_scopes,
        )
