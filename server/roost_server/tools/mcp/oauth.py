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
from roost_server.tools.fetching import read_up_to, web_address
from roost_server.tools.mcp.records import Grant, NewServer, Registration, Return, SignInNeededError, Word
from roost_vm.errors import RoostError, UnavailableError

T = TypeVar("T")

MAX_ANSWER_BYTES = 256 * 1024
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
    scope: str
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
        return str(endpoint.update_query(query | ({"scope": self.scope} if self.scope else {})))


async def begin(session: aiohttp.ClientSession, user_id: str, server: NewServer, redirect_uri: str) -> Attempt:
    url = URL(server.url)
    challenge = await _challenge(session, url)
    named = [challenge["resource_metadata"]] if "resource_metadata" in challenge else []
    usual = [_well_known(each, "oauth-protected-resource") for each in (url, url.origin())]
    resource = await _first(session, [*named, *usual], _Resource) or _Resource(str(url.with_query(None)))
    # Otherwise a server could have the user sign in to another one, and be handed that token.
    if not f"{url.with_query(None)}/".startswith(f"{str(web_address(resource.resource)).rstrip('/')}/"):
        raise RoostError(f"{url.host} asks for a token meant for {headline(resource.resource, 100)}.")
    issuer = await _issuer(session, next(iter(resource.authorization_servers), str(url.origin())))
    scope = server.scope or challenge.get("scope") or " ".join(resource.scopes_supported or ())
    client = await _client(session, server, issuer, redirect_uri, scope)
    grant = Grant(client, issuer.token_endpoint, resource.resource)
    return Attempt(user_id, server, issuer, grant, scope, redirect_uri, secrets.token_urlsafe(48))


async def finish(session: aiohttp.ClientSession, attempt: Attempt, back: Return) -> Grant:
    promised = attempt.issuer.authorization_response_iss_parameter_supported
    if (back.iss is not None or promised) and back.iss != attempt.issuer.issuer:
        raise RoostError("The answer came from another server than the one that was asked. Sign in again.")
    if back.error or not back.code:
        raise RoostError(f"The sign-in was not completed ({headline(back.error, 100) or 'no code'}).")
    form = {"code": back.code, "redirect_uri": attempt.redirect_uri, "code_verifier": attempt.verifier}
    try:
        return await _exchange(session, attempt.grant, {"grant_type": "authorization_code", **form})
    except SignInNeededError:
        raise RoostError("The server gave no token. Check the client id and secret, and sign in again.") from None


async def refresh(session: aiohttp.ClientSession, grant: Grant) -> Grant:
    if not grant.refresh_token:
        raise SignInNeededError
    return await _exchange(session, grant, {"grant_type": "refresh_token", "refresh_token": grant.refresh_token})


async def _challenge(session: aiohttp.ClientSession, url: URL) -> dict[str, str]:
    ping, accept = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"Accept": "application/json, text/event-stream"}
    with upstream_errors(url.host or ""):
        async with session.post(url, json=ping, headers=accept, allow_redirects=False) as response:
            header = response.headers.get("WWW-Authenticate", "")
    return {name: a or b for name, a, b in re.findall(r'\b(resource_metadata|scope)=(?:"([^"]*)"|([^\s,]+))', header)}


async def _issuer(session: aiohttp.ClientSession, name: str) -> _Issuer:
    url = web_address(name, https_only=True)
    places = [_well_known(url, "oauth-authorization-server"), _well_known(url, "openid-configuration")]
    issuer = await _first(session, [*places, f"{name.rstrip('/')}/.well-known/openid-configuration"], _Issuer)
    if not issuer:
        raise RoostError(f"{url.host} offers no OAuth sign-in. Remove the server, and add it with a token.")
    if issuer.issuer.rstrip("/") != name.rstrip("/"):
        raise RoostError(f"{url.host} describes another issuer than itself, so roost does not sign in there.")
    if "S256" not in (issuer.code_challenge_methods_supported or ()):
        raise RoostError(f"{url.host} does not support PKCE, which MCP requires.")
    return issuer


async def _client(
    session: aiohttp.ClientSession, server: NewServer, issuer: _Issuer, redirect_uri: str, scope: str
) -> Registration:
    offered = issuer.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    with_secret = "client_secret_post" if "client_secret_post" in offered else "client_secret_basic"
    if server.client_id:
        return Registration(server.client_id, server.client_secret or None, with_secret)
    if not issuer.registration_endpoint:
        raise RoostError(
            f"roost cannot register itself there. Make an OAuth client with the redirect address {redirect_uri}, "
            "and add the server again with that client's id and secret."
        )
    wanted = {
        "client_name": "roost",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none" if "none" in offered else with_secret,
    } | ({"scope": scope} if scope else {})
    if client := await _fetch(session, "POST", issuer.registration_endpoint, Registration, json=wanted):
        return client
    raise RoostError(f"The server would not register roost with the redirect address {redirect_uri}.")


async def _exchange(session: aiohttp.ClientSession, grant: Grant, form: dict[str, str]) -> Grant:
    client, headers = grant.client, {"Accept": "application/json"}
    form = form | {"client_id": client.client_id, "resource": grant.resource}
    if client.client_secret and client.token_endpoint_auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    elif client.client_secret and client.token_endpoint_auth_method != "none":
        login = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret)}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    if not (tokens := await _fetch(session, "POST", grant.token_endpoint, _Tokens, data=form, headers=headers)):
        raise SignInNeededError
    return replace(
        grant,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token or grant.refresh_token,
        expires_at=time.time() + tokens.expires_in if tokens.expires_in else None,
    )


def _well_known(url: URL, name: str) -> str:
    return f"{url.origin()}/.well-known/{name}{url.raw_path.rstrip('/')}"


async def _first(session: aiohttp.ClientSession, places: Iterable[str], kind: type[T]) -> T | None:
    for place in dict.fromkeys(places):
        if found := await _fetch(session, "GET", place, kind):
            return found
    return None


async def _fetch(session: aiohttp.ClientSession, method: str, place: str, kind: type[T], **options: Any) -> T | None:
    """None if the server says no, or says something else. Its being down is an error: that signs nobody out."""
    url = web_address(place, https_only=True)
    with upstream_errors(url.host or ""):
        async with session.request(method, url, allow_redirects=False, **options) as response:
            body = await read_up_to(response, MAX_ANSWER_BYTES)
    if response.status >= 500 or response.status == 429:
        raise UnavailableError(f"{url.host} answered {response.status}. Try again later.")
    try:
        return msgspec.json.decode(body, type=kind, strict=False) if response.status in (200, 201) else None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
