"""Single sign-on: an identity at the team's issuer pairs a device, and makes its user the first time."""

import asyncio
import contextlib
import itertools
import re
import secrets

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.accounts.issuer import Identity, Issuer, proof
from roost_server.accounts.routes import Paired
from roost_server.accounts.settings import SignOnSettings
from roost_server.accounts.tables import IdentityRow
from roost_server.http.routing import Access, Call, route
from roost_server.http.throttle import Throttle
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, ForbiddenError, NotFoundError

SILENT_ISSUER = (
    " The issuer does not say whether addresses are verified. In Microsoft Entra, the admin adds the optional claims "
    "email and xms_edov to the ID token."
)


class SignOnOffer(msgspec.Struct):
    available: bool


class SignOnStart(msgspec.Struct):
    url: str
    state: str
    """The page goes on only if the issuer sends this back."""
    secret: str
    """The page keeps this, and shows it to nobody but the gateway."""


class SignOnFinish(msgspec.Struct):
    code: str
    secret: str
    device_name: str = ""


def is_allowed(identity: Identity, allowed: list[str]) -> bool:
    email = identity.email.lower() if identity.verified and "@" in identity.email else None
    wanted = {"*", *((email, email[email.rindex("@") :]) if email else ())}
    return any(entry.lower() in wanted for entry in allowed)


def readmit(session: Session, user_name: str) -> None:
    """Forget that the user of this name was removed, so that their next sign-in makes a new user."""
    removed = session.scalars(select(IdentityRow).filter_by(user_id=None, user_name=user_name.strip().lower())).all()
    if not removed:
        raise NotFoundError(f"No removed user named {user_name!r} had signed in by single sign-on.")
    for row in removed:
        session.delete(row)


class SignOnRoutes:
    def __init__(self, db: Database, accounts: Accounts, audit: AuditLog, settings: SignOnSettings) -> None:
        self._db = db
        self._accounts = accounts
        self._audit = audit
        self._settings = settings
        self._issuer = Issuer(settings)
        self._throttle = Throttle()
        self._making = asyncio.Lock()

    @route("GET", "/api/v1/sign-on", access=Access.PUBLIC)
    async def offer(self, call: Call) -> SignOnOffer:
        """Whether this server has single sign-on."""
        return SignOnOffer(bool(self._settings.oidc_issuer))

    @route("POST", "/api/v1/sign-on/start", access=Access.PUBLIC)
    async def start(self, call: Call) -> SignOnStart:
        """Where to send the user. The issuer sends them back to the app with a code."""
        self._require_issuer()
        secret = secrets.token_urlsafe(48)
        return SignOnStart(await self._issuer.login_url(secret, f"{call.base_url}/"), proof(secret, "state"), secret)

    @route("POST", "/api/v1/sign-on/finish", access=Access.PUBLIC)
    async def finish(self, call: Call, body: SignOnFinish) -> Paired:
        """Trade the issuer's code for a device token."""
        self._require_issuer()
        self._throttle.attempt(call.address)
        identity = await self._issuer.identify(body.code, body.secret, f"{call.base_url}/")
        if not is_allowed(identity, self._settings.oidc_allow):
            hint = SILENT_ISSUER if identity.verified is None else ""
            raise ForbiddenError(f"Your account has no verified address that this server allows. Ask its admin.{hint}")
        login = await self._accounts.add_device(await self._user_id(identity), body.device_name)
        self._throttle.succeeded(call.address)
        await self._audit.record(login.user.name, "device.sign_on", identity.email or identity.sub, call.address)
        return Paired.of(login)

    def _require_issuer(self) -> None:
        if not self._settings.oidc_issuer:
            raise NotFoundError("This server has no single sign-on. Use a pairing code.")

    async def _user_id(self, identity: Identity) -> str:
        """A name never joins an identity to an existing user: at many issuers, people choose their own."""
        async with self._making:
            known = await self._db.run(lambda session: session.get(IdentityRow, (identity.iss, identity.sub)))
            if known and known.user_id:
                return known.user_id
            if known:
                raise ForbiddenError(
                    f"Your account was removed. The operator can run `roost user readmit {known.user_name}`."
                )
            wish = (identity.preferred_username or identity.email).partition("@")[0].lower()
            name = re.sub(r"[^a-z0-9._-]+", "-", wish).strip("._-")[:24] or "user"
            for number in itertools.count(1):
                with contextlib.suppress(ConflictError):
                    user = await self._accounts.add_user(name if number == 1 else f"{name}-{number}")
                    break
            row = IdentityRow(issuer=identity.iss, subject=identity.sub, user_id=user.id, user_name=user.name)
            await self._db.run(lambda session: session.add(row))
            return user.id
