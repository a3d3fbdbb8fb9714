"""The notes server at https://notes.test/mcp, behind the SDK's own OAuth server, which consents at once."""

import asyncio
import contextlib
import secrets
import socket
import ssl
import time

import aiohttp
import pytest
from yarl import URL

from tests.support.common.waiting import eventually

ORIGIN = "https://notes.test"
NOTES_URL = f"{ORIGIN}/mcp"


class NotesHost:
    def __init__(self, upstreams):
        self.notes, self.clients, self.codes, self.access, self.refresh = [], {}, {}, {}, {}
        self._upstreams = upstreams

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        from mcp.server.auth.provider import AuthorizationCode

        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **asked
        )
        return str(URL(str(params.redirect_uri)).update_query(code=code, state=params.state, iss=ORIGIN))

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, code):
        assert code.resource == NOTES_URL
        return self.issue(client.client_id)

    async def exchange_refresh_token(self, client, token, scopes):
        return self.issue(client.client_id)

    def issue(self, client_id="by hand"):
        from mcp.server.auth.provider import AccessToken, RefreshToken
        from mcp.shared.auth import OAuthToken

        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=["notes"], resource=NOTES_URL)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=["notes"])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def consent(self, url):
        """Visit the authorization address as a browser would, and return where it is sent next."""
        tls = ssl.create_default_context(cafile=self._upstreams.ca_file)
        local = URL(url).with_host("127.0.0.1").with_port(self.port)
        async with (
            aiohttp.ClientSession() as session,
            session.get(local, ssl=tls, server_hostname="notes.test", allow_redirects=False) as response,
        ):
            return response.headers["Location"]

    @contextlib.asynccontextmanager
    async def serving(self):
        import uvicorn
        from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions

        from tests.support.stand_ins.notes_server import notes_server

        auth = AuthSettings(
            issuer_url=ORIGIN,
            resource_server_url=NOTES_URL,
            required_scopes=["notes"],
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["notes"]),
        )
        app = notes_server(self.notes, auth=auth, auth_server_provider=self).streamable_http_app(host="notes.test")
        certificate = self._upstreams.certificate_file("notes.test")
        config = uvicorn.Config(app, ssl_certfile=certificate, log_config=None, timeout_graceful_shutdown=1, ws="none")
        server = uvicorn.Server(config)
        server.capture_signals = contextlib.nullcontext
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self._upstreams.name("notes.test", self.port)
            task = asyncio.create_task(server.serve([listener.dup()]))
        try:
            await eventually(lambda: server.started)
            yield
        finally:
            server.should_exit = True
            await task


@pytest.fixture
async def notes_host(upstreams):
    pytest.importorskip("mcp")
    host = NotesHost(upstreams)
    async with host.serving():
        yield host
