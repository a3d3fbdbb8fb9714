"""An MCP server with sessions and scopes, and its issuer, as the specification lets them behave."""

import secrets

from aiohttp import web
from yarl import URL

HOST = "tracker.test"
ORIGIN = f"https://{HOST}"
SCOPE_OF_TOOL = {"look": "read", "change": "write"}


class Tracker:
    def __init__(self):
        self.url = f"{ORIGIN}/mcp"
        self.issuer = {"issuer": ORIGIN, "code_challenge_methods_supported": ["S256"]}
        self.issuer |= {f"{name}_endpoint": f"{ORIGIN}/{name}" for name in ("authorization", "token", "registration")}
        self.registrations, self.refusal = [], None
        self.sessions, self.ran, self._scopes = set(), [], {}

    def consent(self, url):
        """What the browser comes back with. The code also serves as the access token."""
        query, code = URL(url).query, secrets.token_hex()
        self._scopes[code] = query["scope"].split()
        return {"state": query["state"], "code": code}

    async def handle(self, request):
        match request.path:
            case "/resource":
                described = {"resource": self.url, "authorization_servers": [ORIGIN], "scopes_supported": ["read"]}
                return web.json_response(described)
            case "/.well-known/oauth-authorization-server":
                return web.json_response(self.issuer)
            case "/registration" | "/token" if self.refusal:
                return web.json_response({"error": "invalid_request", "error_description": self.refusal}, status=400)
            case "/registration":
                self.registrations.append(await request.json())
                return web.json_response({"client_id": "registered"}, status=201)
            case "/token":
                return web.json_response({"access_token": (await request.post())["code"]})
            case "/mcp" if request.method == "POST":
                return self._answer(request.headers, await request.json())
        raise web.HTTPNotFound

    def _answer(self, headers, message):
        def challenge(status, text):
            return web.Response(status=status, headers={"WWW-Authenticate": f"Bearer {text}"})

        def reply(result, **headers):
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result}, headers=headers)

        if not (scopes := self._scopes.get(headers.get("Authorization", "").removeprefix("Bearer "))):
            return challenge(401, f'resource_metadata="{ORIGIN}/resource"')
        if message["method"] == "initialize":
            self.sessions.add(session := secrets.token_hex())
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tracker", "version": "1"}}
            return reply(about | {"protocolVersion": "2025-11-25"}, **{"Mcp-Session-Id": session})
        if headers.get("Mcp-Session-Id") not in self.sessions:
            return web.Response(status=404 if "Mcp-Session-Id" in headers else 400)
        if message["method"] == "tools/list":
            tool = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
            return reply({"tools": [tool | {"name": name} for name in SCOPE_OF_TOOL]})
        if message["method"] != "tools/call":
            return web.Response(status=202)
        if (needed := SCOPE_OF_TOOL[name := message["params"]["name"]]) not in scopes:
            return challenge(403, f'error="insufficient_scope", scope="{needed}"')
        self.ran.append(name)
        return reply({"content": [{"type": "text", "text": "done"}]})
