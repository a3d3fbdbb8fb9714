"""A push service on loopback. It checks each push as a real one does, and decrypts it as the browser would."""

import base64
import json
import os
import re
import time
from dataclasses import dataclass

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

HOST = "push.test"


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def public_key(point):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


def derive(secret, salt, info, length):
    return HKDF(hashes.SHA256(), length, salt, info).derive(secret)


@dataclass
class Push:
    payload: dict
    claims: dict
    sender_key: str
    token: str


class Subscription:
    """Set `refusal` to a status and a body to make the service turn pushes down."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.pushes = []
        self.attempts = 0
        self.refusal = None
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._point = self._key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self._auth = os.urandom(16)

    @property
    def json(self):
        """As `PushSubscription.toJSON()` gives it."""
        keys = {"p256dh": encode(self._point), "auth": encode(self._auth)}
        return {"endpoint": self.endpoint, "expirationTime": None, "keys": keys}

    @property
    def payloads(self):
        return [push.payload for push in self.pushes]

    def decrypt(self, body):
        """RFC 8291, without the library that the server encrypts with."""
        salt, sender, sealed = body[:16], body[21:86], body[86:]
        shared = self._key.exchange(ec.ECDH(), public_key(sender))
        secret = derive(shared, self._auth, b"WebPush: info\0" + self._point + sender, 32)
        key = derive(secret, salt, b"Content-Encoding: aes128gcm\0", 16)
        nonce = derive(secret, salt, b"Content-Encoding: nonce\0", 12)
        return json.loads(AESGCM(key).decrypt(nonce, sealed, None).rstrip(b"\0").removesuffix(b"\x02"))


class PushService:
    url = f"https://{HOST}"

    def __init__(self, upstreams):
        self._upstreams = upstreams
        self._subscriptions = []

    @property
    def settings(self):
        return self._upstreams.settings | {"push_contact": "mailto:admin@example.com"}

    def subscribe(self):
        self._subscriptions.append(Subscription(f"{self.url}/push/{len(self._subscriptions)}"))
        return self._subscriptions[-1]

    async def receive(self, request):
        subscription = self._subscriptions[int(request.match_info["number"])]
        subscription.attempts += 1
        if subscription.refusal:
            status, text = subscription.refusal
            return web.Response(status=status, text=text, headers={"Retry-After": "0", "Location": self.url})
        token, key = re.fullmatch(r"vapid t=(\S+), k=(\S+)", request.headers["Authorization"]).groups()
        claims = jwt.decode(token, public_key(base64.urlsafe_b64decode(key + "==")), ["ES256"], audience=self.url)
        body = await request.read()
        if len(body) > 4096:
            return web.Response(status=413)
        if claims["exp"] > time.time() + 86400 or "TTL" not in request.headers:
            return web.Response(status=400)
        if request.headers["Content-Encoding"] != "aes128gcm":
            return web.Response(status=415)
        subscription.pushes.append(Push(subscription.decrypt(body), claims, key, token))
        return web.Response(status=201)


@pytest.fixture
async def push_service(upstreams):
    """Start the server with `push_service.settings`, which lead the service's name here."""
    service = PushService(upstreams)
    app = web.Application()
    app.router.add_post("/push/{number}", service.receive)
    await upstreams.serve(app, HOST)
    return service
