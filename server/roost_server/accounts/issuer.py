"""An OpenID Connect issuer: the authorization code flow with PKCE, up to a checked ID token."""

import base64
import hashlib
from typing import Any, TypeVar
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
import jwt
import msgspec
from yarl import URL

from roost_server.accounts.settings import SignOnSettings
from roost_server.http.reach import is_loopback
from roost_vm.errors import UnauthorizedError, UnavailableError

T = TypeVar("T")

REQUEST_SECONDS = 15
CLOCK_SKEW_SECONDS = 60
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "EdDSA"]


class _Discovery(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str


class _Tokens(msgspec.Struct):
    id_token: str


class Identity(msgspec.Struct):
    iss: str
    sub: str
    nonce: str = ""
    email: str = ""
    email_verified: bool | None = None
    xms_edov: bool | None = None
    """Microsoft Entra's word that the owner of the address's domain is verified. Without it, `email` is anybody's."""
    preferred_username: str = ""

    @property
    def verified(self) -> bool | None:
        """None if the issuer does not say."""
        return self.xms_edov if self.email_verified is None else self.email_verified


def proof(secret: str, purpose: str = "") -> str:
    """With no purpose, this is PKCE's S256 challenge."""
    return base64.urlsafe_b64encode(hashlib.sha256((purpose + secret).encode()).digest()).decode().rstrip("=")


class Issuer:
    """One secret, which the page keeps, gives the PKCE verifier, the state and the nonce. The server stores nothing."""

    def __init__(self, settings: SignOnSettings) -> None:
        self._issuer = (settings.oidc_issuer or "").rstrip("/")
        self._client_id = settings.oidc_client_id or ""
        self._client_secret = settings.oidc_client_secret
        self._discovery: _Discovery | None = None

    async def login_url(self, secret: str, redirect_uri: str) -> str:
        query = {
            "response_type": "code",
            "scope": "openid email profile",
            "client_id": self._client_id,
            "redirect_uri": redirect_uri,
            "state": proof(secret, "state"),
            "nonce": proof(secret, "nonce"),
            "code_challenge": proof(secret),
            "code_challenge_method": "S256",
        }
        return str(URL((await self._discover()).authorization_endpoint).update_query(query))

    async def identify(self, code: str, secret: str, redirect_uri: str) -> Identity:
        discovery = await self._discover()
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": redirect_uri, "code_verifier": secret}
        token = (await self._request(discovery.token_endpoint, _Tokens, form | {"client_id": self._client_id})).id_token
        keys = await self._request(discovery.jwks_uri, dict[str, Any])
        try:
            key_set, key_id = jwt.PyJWKSet.from_dict(keys), jwt.get_unverified_header(token).get("kid")
            claims = jwt.decode(
                token,
                (key_set[key_id] if key_id else key_set.keys[0]).key,
                ALGORITHMS,
                audience=self._client_id,
                issuer=discovery.issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
            identity = msgspec.convert(claims, Identity, strict=False)
        except (jwt.PyJWTError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise UnauthorizedError(f"The issuer's answer is not valid ({error}). Sign in again.") from None
        if identity.nonce != proof(secret, "nonce"):
            raise UnauthorizedError("The issuer's answer belongs to another sign-in. Sign in again.")
        return identity

    async def _discover(self) -> _Discovery:
        if self._discovery is None:
            found = await self._request(f"{self._issuer}/.well-known/openid-configuration", _Discovery)
            if "{tenantid}" in found.issuer:
                raise UnavailableError(f"Set oidc_issuer to {found.issuer}, with your own tenant's id filled in.")
            if found.issuer.rstrip("/") != self._issuer:
                raise UnavailableError(f"The issuer calls itself {found.issuer}. Set oidc_issuer to that.")
            self._discovery = found
        return self._discovery

    async def _request(self, url: str, kind: type[T], form: dict[str, str] | None = None) -> T:
        host = URL(url).host or ""
        proxy = None if is_loopback(host) or proxy_bypass(host) else getproxies().get("https")
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        if not (url.startswith("https://") or is_loopback(host)):
            raise UnavailableError(f"The sign-on issuer must use HTTPS, and {url} does not. Check oidc_issuer.")
        headers = {}
        if form and self._client_secret:
            pair = f"{quote(self._client_id, safe='')}:{quote(self._client_secret, safe='')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_SECONDS)) as session,
                session.request(
                    "POST" if form else "GET", url, data=form, headers=headers, proxy=proxy, allow_redirects=False
                ) as response,
            ):
                if form and response.status in (400, 401):
                    raise UnauthorizedError("The issuer refused the sign-in. Try again, or check the oidc_* settings.")
                response.raise_for_status()
                return msgspec.json.decode(await response.read(), type=kind)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise UnavailableError(f"The sign-on issuer failed at {url} ({type(error).__name__}).") from None
