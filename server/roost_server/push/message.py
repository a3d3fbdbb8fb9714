"""Builds a Web Push request: the payload encrypted for one device, signed with this server's VAPID key."""

import base64
import re
from urllib.parse import urlsplit

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from roost_server.push.shapes import Keys, Payload
from roost_vm.errors import RoostError

TOKEN_SECONDS = 12 * 3600  # Push services refuse more than a day.
REUSE_SECONDS = 6 * 3600  # Apple asks for no more than one new token an hour.
MAX_TOKENS = 64
KEEP_SECONDS = 24 * 3600  # How long the service holds a push for a device that is off.
MAX_TITLE_CHARACTERS = 100
MAX_BODY_CHARACTERS = 500  # At four bytes each, with the other fields, under the 4 kB that every service takes.
MAX_PLACE_CHARACTERS = 200
AUTH_SECRET_BYTES = 16
P256_ORDER = ec.SECP256R1.group_order


def check_keys(keys: Keys) -> None:
    try:
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), _decode(keys.p256dh))
        valid = len(_decode(keys.auth)) == AUTH_SECRET_BYTES
    except ValueError:
        valid = False
    if not valid:
        raise RoostError("The subscription's keys are not valid. Turn notifications off and on again.")


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def encrypt(payload: Payload, keys: Keys) -> bytes:
    """Blocks for a while on first use, so call it on a thread."""
    from pywebpush import WebPusher  # Slow to import, and many servers never push.

    short = Payload(
        _shorten(payload.title, MAX_TITLE_CHARACTERS),
        _shorten(payload.body, MAX_BODY_CHARACTERS),
        _shorten(payload.place, MAX_PLACE_CHARACTERS),
        payload.tag and _shorten(payload.tag, MAX_TITLE_CHARACTERS),
    )
    pusher = WebPusher({"endpoint": "", "keys": msgspec.to_builtins(keys)})
    return bytes(pusher.encode(msgspec.json.encode(short))["body"])


def _shorten(text: str, limit: int) -> str:
    text = re.sub("[\0-\t\v-\x1f\x7f\ud800-\udfff]", " ", text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


class Vapid:
    """This server's identity towards push services (RFC 8292). Subscriptions are bound to its key."""

    def __init__(self, seed: bytes, contact: str | None) -> None:
        self._key = key = ec.derive_private_key(int.from_bytes(seed) % (P256_ORDER - 1) + 1, ec.SECP256R1())
        self.contact = contact
        self._tokens: dict[str, tuple[float, str]] = {}
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.public_key = base64.urlsafe_b64encode(point).rstrip(b"=").decode()

    def _token(self, audience: str, now: float) -> str:
        signed_at, token = self._tokens.pop(audience, (now, ""))
        if not (token and 0 <= now - signed_at < REUSE_SECONDS):
            claims = {"aud": audience, "exp": int(now) + TOKEN_SECONDS} | (
                {"sub": self.contact} if self.contact else {}
            )
            signed_at, token = now, jwt.encode(claims, self._key, "ES256")
        self._tokens[audience] = signed_at, token
        if len(self._tokens) > MAX_TOKENS:
            del self._tokens[next(iter(self._tokens))]
        return token

    def headers(self, endpoint: str, now: float) -> dict[str, str]:
        url = urlsplit(endpoint)
        token = self._token(f"{url.scheme}://{url.netloc}", now)
        return {
            "Authorization": f"vapid t={token}, k={self.public_key}",
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
            "TTL": str(KEEP_SECONDS),
            "Urgency": "high",
        }
