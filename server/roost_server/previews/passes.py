"""What a preview's cookie holds: the right to see one port, at one origin."""

import hmac
import time
from collections.abc import Callable
from typing import NamedTuple

import jwt
import msgspec
from yarl import URL

from roost_server.previews.cookies import STEM

PASS_SECONDS = 7 * 24 * 3600
AUDIENCE = "roost-preview-1"
CHECK_DIGITS = 8
PROOF_DIGITS = 32


class Target(NamedTuple):
    user_id: str
    machine_id: str
    port: int


class Pass(msgspec.Struct, frozen=True):
    target: Target
    device_id: str
    """Empty for the visitor of a public link."""
    origin: str
    foreign: tuple[str, ...] = ()
    """Digests of the cookies, of no known owner, that the browser had before it first entered this preview."""
    share_id: str = ""
    """The link that it came from, or empty if it is the owner's."""
    visitor_id: str = ""
    """The signed-in user who opened that link."""

    @property
    def secure(self) -> bool:
        return self.origin.startswith("https:")

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so the name has to tell them apart. `__Host-` keeps sibling names from setting it."""
        return f"{'__Host-' if self.secure else ''}{STEM}_{URL(self.origin).port}{'_shared' if self.share_id else ''}"


class Passes:
    def __init__(self, key: bytes, clock: Callable[[], float] = time.time) -> None:
        self._key = key
        self._clock = clock

    def label(self, target: Target) -> str:
        """The first part of a preview's host name. It is the same each time, and no other target's."""
        stem = f"{target.port}-{hmac.digest(self._key, msgspec.json.encode(target), 'sha256').hex()[:16]}"
        return stem + self._check(stem)

    def made(self, label: str) -> bool:
        """Whether `label` came from this server, which its last digits show."""
        stem, check = label[:-CHECK_DIGITS], label[-CHECK_DIGITS:]
        return label.isascii() and hmac.compare_digest(check, self._check(stem))

    def _check(self, stem: str) -> str:
        return hmac.digest(self._key, f"label {stem}".encode(), "sha256").hex()[:CHECK_DIGITS]

    def share_token(self, share_id: str) -> str:
        return share_id + hmac.digest(self._key, f"share {share_id}".encode(), "sha256").hex()[:PROOF_DIGITS]

    def share_of(self, token: str) -> str | None:
        """The id of the link, if this server made its token."""
        share_id = token[:-PROOF_DIGITS]
        return share_id if token.isascii() and hmac.compare_digest(token, self.share_token(share_id)) else None

    def seal(self, right: Pass) -> str:
        claims = msgspec.to_builtins(right) | {"aud": AUDIENCE, "exp": int(self._clock()) + PASS_SECONDS}
        return jwt.encode(claims, self._key, "HS256")

    def open(self, cookie: str) -> Pass | None:
        try:
            return msgspec.convert(jwt.decode(cookie, self._key, ["HS256"], audience=AUDIENCE), Pass)
        except (jwt.InvalidTokenError, UnicodeError):
            return None
