"""OAuth for MCP: finding the authorization server, registering, and the code flow with PKCE.

The SDK's own flow runs inside one request and waits there for the user. Here the two halves are separate requests from
the app, and every address that a server names goes through egress.
"""

import base64
import hashlib
import re
import secrets
import time
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import quote_plus

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from roost_harness.text import headline
from roost_server.egress.upstream import upstream_errors
from roost_server.http.reach import is_loopback
from roost_server.tools.fetching import read_up_to, web_address
from roost_server.tools.mcp.records import Grant, NewServer, Registration, Remote, Return, SignInNeededError, Word
from roost_vm.errors import RoostError, UnavailableError

T = TypeVar("T")

MAX_ANSWER_BYTES = 256 * 1024
MAX_SCOPES = 100
CALLBACK_PATH = "/api/v1/tools/oauth/callback"
CLIENT_PATH = "/api/v1/tools/oauth/client"
TIMEOUT = aiohttp.ClientTimeout(total=90)


class _Resource(msgspec.Struct):
    resource: str
    authorization_servers: list[str] = []
    scopes_supported: list[str] | None = None


class _Issuer(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None
    client_id_metadata_document_supported: bool | None = None
    scopes_supported: list[str] | None = None


class _Refusal(msgspec.Struct):
    error: str = ""
    error_description: str = ""

    def __str__(self) -> str:
        return headline(self.error_description or self.error, 200) or "it gave no reason"


class _Tokens(msgspec.Struct):
    access_token: Word
    refresh_token: str | None = None
    expires_in: float | None = None


class Attempt(msgspec.Struct, frozen=True):
    """A sign-in that the user has been sent off to complete."""

    user_id: str
    server: NewServer
    issuer: _Issuer
    grant: Grant
    redirect_uri: str
    verifier: str

    def url(self, state: str) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"=").decode()
        query = {
            "response_type": "code",
            "client_id": self.grant.client.client_id,
            "redirect_uri": self.redirect_uri,
            "state": state,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "resource": self.grant.resource,
        }
        endpoint = web_address(self.issuer.authorization_endpoint, https_only=True)
        if endpoint.host == "accounts.google.com":  # It gives a refresh token only when asked in its own way.
            query |= {"access_type": "offline", "prompt": "consent"}
        if "offline_access" in self.grant.scopes:  # OpenID Connect ignores it without this.
            query["prompt"] = "consent"
        if self.grant.scopes:
            query["scope"] = " ".join(self.grant.scopes)
        return str(endpoint.update_query(query))


def read_challenge(response: aiohttp.ClientResponse) -> dict[str, str]:
    header = ", ".join(response.headers.getall("WWW-Authenticate", ()))
    return {name: quoted or bare for name, quoted, bare in re.findall(r'\b(\w+)=(?:"([^"]*)"|([^\s,]+))', header)}


def read_scopes(*lists: str) -> list[str]:
    """Each scope in these space-separated lists, once."""
    return list(dict.fromkeys(re.findall(r"[!-~]+", " ".join(lists))))[:MAX_SCOPES]


def describe_client(base_url: str) -> dict[str, object]:
    return {
        "client_name": "roost",
        "application_type": "native" if is_loopback(URL(base_url).host or "") else "web",
        "redirect_uris": [base_url + CALLBACK_PATH],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


async def begin(session: aiohttp.ClientSession, user_id: str, remote: Remote, base_url: str) -> Attempt:
    server, url = remote.given, URL(remote.given.url)
    challenge = await _challenge(session, url)
    named = [challenge["resource_metadata"]] if "resource_metadata" in challenge else []
    usual = [_well_known(each, "oauth-protected-resource") for each in (url, url.origin())]
    resource = await _first(session, [*named, *usual], _Resource) or _Resource(str(url.with_query(None)))
    # Otherwise a server could have the user sign in to another one, and be handed that token.
    if not _folder(url).startswith(_folder(web_address(resource.resource))):
        raise RoostError(f"{url.host} asks for a token meant for {headline(resource.resource, 100)}.")
    issuer = await _issuer(session, next(iter(resource.authorization_servers), str(url.origin())))
    first = server.scope or challenge.get("scope") or " ".join(resource.scopes_supported or ())
    scopes = read_scopes(first, *remote.more_scopes)
    # Alone, it would take the place of the issuer's default scopes.
    if scopes and "offline_access" in (issuer.scopes_supported or ()):
        scopes = read_scopes(*scopes, "offline_access")
    client = await _client(session, server, issuer, base_url, scopes)
    grant = Grant(client, issuer.token_endpoint, resource.resource, scopes=scopes)
    return Attempt(user_id, server, issuer, grant, base_url + CALLBACK_PATH, secrets.token_urlsafe(48))


async def finish(session: aiohttp.ClientSession, attempt: Attempt, back: Return) -> Grant:
    promised = attempt.issuer.authorization_response_iss_parameter_supported
    if (back.iss is not None or promised) and back.iss != attempt.issuer.issuer:
        raise RoostError("The answer came from another server than the one that was asked. Sign in again.")
    if back.error or not back.code:
        raise RoostError(f"The sign-in was not completed ({headline(back.error, 100) or 'no code'}).")
    form = {"code": back.code, "redirect_uri": attempt.redirect_uri, "code_verifier": attempt.verifier}
    grant = await _exchange(session, attempt.grant, {"grant_type": "authorization_code", **form})
    if isinstance(grant, _Refusal):
        raise RoostError(f"The server gave no token ({grant}). Check the client id and secret, and sign in again.")
    return grant


async def refresh(session: aiohttp.ClientSession, grant: Grant) -> Grant:
    if not grant.refresh_token:
        raise SignInNeededError
    renewed = await _exchange(session, grant, {"grant_type": "refresh_token", "refresh_token": grant.refresh_token})
    if isinstance(renewed, _Refusal):
        raise SignInNeededError
    return renewed


async def _challenge(session: aiohttp.ClientSession, url: URL) -> dict[str, str]:
    ping, accept = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"Accept": "application/json, text/event-stream"}
    with upstream_errors(url.host or ""):
        async with session.post(url, json=ping, headers=accept, allow_redirects=False) as response:
            return read_challenge(response)


async def _issuer(session: aiohttp.ClientSession, name: str) -> _Issuer:
    url = web_address(name, https_only=True)
    places = [_well_known(url, "oauth-authorization-server"), _well_known(url, "openid-configuration")]
    issuer = await _first(session, [*places, f"{name.rstrip('/')}/.well-known/openid-configuration"], _Issuer)
    if not issuer:
        raise RoostError(f"{url.host} offers no OAuth sign-in. Remove the server, and add it with a token.")
    if issuer.issuer.rstrip("/") != name.rstrip("/"):
        raise RoostError(
            f"{url.host} describes another issuer than itself ({headline(issuer.issuer, 100)}), so roost does not "
            "sign in there. Remove the server, and add it with a token."
        )
    if "S256" not in (issuer.code_challenge_methods_supported or ()):
        raise RoostError(f"{url.host} does not support PKCE, which MCP requires.")
    return issuer


async def _client(
    session: aiohttp.ClientSession, server: NewServer, issuer: _Issuer, base_url: str, scopes: list[str]
) -> Registration:
    offered = issuer.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    with_secret = "client_secret_post" if "client_secret_post" in offered else "client_secret_basic"
    if server.client_id:
        return Registration(server.client_id, server.client_secret or None, with_secret)
    problem = "roost cannot register itself there"
    if issuer.registration_endpoint:
        wanted = describe_client(base_url) | ({"scope": " ".join(scopes)} if scopes else {})
        wanted["token_endpoint_auth_method"] = "none" if "none" in offered else with_secret
        client = await _fetch(session, "POST", issuer.registration_endpoint, Registration, json=wanted)
        if not isinstance(client, _Refusal):
            return client
        problem = f"The server would not register roost ({client})"
    # Second, since it works only if the issuer can reach this server, as it cannot on a tailnet.
    own = URL(base_url)
    if issuer.client_id_metadata_document_supported and own.scheme == "https" and not is_loopback(own.host or ""):
        return Registration(base_url + CLIENT_PATH)
    raise RoostError(
        f"{problem}. Make an OAuth client with the redirect address {base_url}{CALLBACK_PATH}, "
        "and add the server again with that client's id and secret."
    )


async def _exchange(session: aiohttp.ClientSession, grant: Grant, form: dict[str, str]) -> Grant | _Refusal:
    client, headers = grant.client, {"Accept": "application/json"}
    form = form | {"client_id": client.client_id, "resource": grant.resource}
    if client.client_secret and client.token_endpoint_auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    elif client.client_secret and client.token_endpoint_auth_method != "none":
        login = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret)}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    tokens = await _fetch(session, "POST", grant.token_endpoint, _Tokens, data=form, headers=headers)
    if isinstance(tokens, _Refusal):
        return tokens
    return replace(
        grant,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token or grant.refresh_token,
        expires_at=time.time() + tokens.expires_in if tokens.expires_in else None,
    )


def _folder(url: URL) -> str:
    return f"{url.origin()}{url.raw_path.rstrip('/')}/"


def _well_known(url: URL, name: str) -> str:
    return f"{url.origin()}/.well-known/{name}{url.raw_path.rstrip('/')}"


async def _first(session: aiohttp.ClientSession, places: Iterable[str], kind: type[T]) -> T | None:
    for place in dict.fromkeys(places):
        if not isinstance(found := await _fetch(session, "GET", place, kind), _Refusal):
            return found
    return None


async def _fetch(
    session: aiohttp.ClientSession, method: str, place: str, kind: type[T], **options: Any
) -> T | _Refusal:
    """A refusal if the server says no, or something else. Its being down is an error: that signs nobody out."""
    url = web_address(place, https_only=True)
    with upstream_errors(url.host or ""):
        async with session.request(method, url, allow_redirects=False, **options) as response:
            body = await read_up_to(response, MAX_ANSWER_BYTES)
    if response.status >= 500 or response.status == 429:
        raise UnavailableError(f"{url.host} answered {response.status}. Try again later.")
    answer = _decoded(body, kind) if response.status in (200, 201) else None
    return answer or _decoded(body, _Refusal) or _Refusal(f"it answered {response.status}")


def _decoded(body: bytes, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
