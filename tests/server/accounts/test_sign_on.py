"""Single sign-on, against an issuer on loopback that signs real tokens and checks PKCE."""

import asyncio
import base64
import hashlib
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.async_api import expect
from yarl import URL


class StandInIssuer:
    def __init__(self):
        self.key = self.signing_key = ec.generate_private_key(ec.SECP256R1())
        self.claims = {"sub": "1", "email": "Grace@team.test", "email_verified": True}
        self.codes = {}

    async def handle(self, request):
        match request.path:
            case "/.well-known/openid-configuration":
                names = ("authorization_endpoint", "token_endpoint", "jwks_uri")
                return web.json_response({"issuer": self.url} | {name: f"{self.url}/{name}" for name in names})
            case "/jwks_uri":
                key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
                return web.json_response({"keys": [key | {"kid": "k"}]})
            case "/authorization_endpoint":
                self.codes[code := str(time.time())] = request.query
                raise web.HTTPFound(
                    URL(request.query["redirect_uri"]).with_query(code=code, state=request.query["state"])
                )
        form = await request.post()
        asked = self.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if challenge.decode() != asked.get("code_challenge") or form["redirect_uri"] != asked["redirect_uri"]:
            raise web.HTTPBadRequest
        assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"roost:s3cret"
        claims = {"iss": self.url, "aud": "roost", "exp": time.time() + 600, "nonce": asked["nonce"]} | self.claims
        return web.json_response({"id_token": jwt.encode(claims, self.signing_key, "ES256", {"kid": "k"})})


@pytest.fixture
async def issuer():
    issuer, app = StandInIssuer(), web.Application()
    app.router.add_route("*", "/{path:.*}", issuer.handle)
    async with TestServer(app) as listening:
        issuer.url = str(listening.make_url("")).rstrip("/")
        yield issuer


@pytest.fixture
def server_settings(issuer):
    client = {"oidc_client_id": "roost", "oidc_client_secret": "s3cret"}
    return {"oidc_issuer": issuer.url, "oidc_allow": ["@team.test", "guest@other.test"]} | client


async def finishing(server):
    """The request that the page makes once the issuer has sent it back."""
    start = await server.anonymous.post("/api/v1/sign-on/start")
    async with server.session.get(start["url"], allow_redirects=False) as response:
        code = URL(response.headers["Location"]).query["code"]
    return "POST", "/api/v1/sign-on/finish", {"code": code, "secret": start["secret"]}


async def test_an_identity_is_one_user_and_never_takes_over_a_namesake(server, issuer):
    namesake = await server.user("grace", admin=True)
    first = (await server.anonymous.request(*await finishing(server)))["user"]
    assert (first["name"], first["admin"]) == ("grace-2", False)
    assert first["id"] != namesake.id
    issuer.claims["email"] = "guest@other.test"
    request = await finishing(server)
    assert (await server.anonymous.request(*request))["user"] == first
    assert (await server.anonymous.refused(*request)).status == 401


async def test_a_removed_user_stays_out_until_readmitted(server):
    first = (await server.anonymous.request(*await finishing(server)))["user"]
    assert "No removed user" in (await server.cli("user", "readmit", "grace")).stderr
    await server.parts.remove_user(first["id"])
    assert "roost user readmit grace" in (await server.anonymous.refused(*await finishing(server))).message
    assert await server.parts.accounts.users() == []
    assert (await server.cli("user", "readmit", "grace")).returncode == 0
    assert (await server.anonymous.request(*await finishing(server)))["user"]["id"] != first["id"]


async def test_answers_that_are_not_allowed_or_not_valid_make_no_user(server, issuer):
    good = issuer.claims
    for flaw, status in (
        ({"email": "eve@evil-team.test"}, 403),
        ({"email_verified": False}, 403),
        ({"aud": "another"}, 401),
        ({"iss": "https://another.test"}, 401),
        ({"exp": 1}, 401),
        ({"nonce": "replayed"}, 401),
    ):
        issuer.claims = good | flaw
        assert (await server.anonymous.refused(*await finishing(server))).status == status
    issuer.claims, issuer.signing_key = good, ec.generate_private_key(ec.SECP256R1())
    assert "not valid" in (await server.anonymous.refused(*await finishing(server))).message
    assert await server.parts.accounts.users() == []


async def test_entra_vouches_for_an_address_in_its_own_way(server, issuer):
    entra = {"sub": "1", "email": "grace@team.test", "preferred_username": "grace@team.test"}
    for doubt in ({"xms_edov": False}, {"xms_edov": True, "email_verified": False}, {}):
        issuer.claims = entra | doubt
        assert (refusal := await server.anonymous.refused(*await finishing(server))).status == 403
    issuer.claims = entra | {"xms_edov": True}
    assert (await server.anonymous.request(*await finishing(server)))["user"]["name"] == "grace"
    assert "xms_edov" in refusal.message


async def test_the_issuer_is_reached_through_the_companys_proxy(start_server, monkeypatch):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    server = await start_server(oidc_issuer="https://issuer.test", oidc_client_id="roost", oidc_allow=["*"])
    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "issuer failed" in (await server.anonymous.refused("POST", "/api/v1/sign-on/start")).message
    assert [head.split()[:2] for head in heads] == [[b"CONNECT", b"issuer.test:443"]]


@pytest.mark.browser
async def test_a_phone_signs_in_and_a_strangers_link_does_not(server, new_page):
    page = await new_page()
    await page.goto(f"{server.url}/?code=theirs&state=theirs")
    await expect(page.get_by_text("did not start on this device")).to_be_visible()
    await page.get_by_role("button", name="Sign in with your team").tap()
    await expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    assert "code=" not in page.url
    assert [user.name for user in await server.parts.accounts.users()] == ["grace"]
