"""The server's master key, and encryption at rest under it."""

import hashlib
import hmac
import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from roost_server.store.disk import write_private
from roost_vm.errors import RoostError

KEY_FILE = "master.key"
KEY_BYTES = 32
NONCE_BYTES = 12
FORMAT = b"\x01"


def token_digest(token: str) -> str:
    """What is stored of a random token that only needs to be recognised."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Cipher:
    """A sealed value is a format byte, a nonce, and AES-256-GCM text."""

    def __init__(self, master_key: bytes) -> None:
        self._master_key = master_key
        self._aead = AESGCM(self.derive("encryption at rest"))

    @classmethod
    def load(cls, state_dir: Path) -> "Cipher":
        """Read the master key, making it on first use."""
        path = state_dir / KEY_FILE
        if not path.exists():
            write_private(path, os.urandom(KEY_BYTES).hex().encode() + b"\n", replace=False)
        try:
            key = bytes.fromhex(path.read_text(encoding="utf-8-sig"))
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES:
            raise RoostError(f"{path} is damaged. Restore it from a backup: no secret can be read without it.")
        return cls(key)

    def derive(self, purpose: str) -> bytes:
        """A 32-byte key for one purpose, the same on every start."""
        return hmac.digest(self._master_key, purpose.encode(), "sha256")

    def encrypt(self, plain: bytes, context: str) -> bytes:
        """`context` names the owner and the use, so that a value copied to another row does not open there."""
        nonce = os.urandom(NONCE_BYTES)
        return FORMAT + nonce + self._aead.encrypt(nonce, plain, context.encode())

    def decrypt(self, sealed: bytes, context: str) -> bytes:
        nonce, text = sealed[1 : 1 + NONCE_BYTES], sealed[1 + NONCE_BYTES :]
        try:
            if sealed[:1] == FORMAT:
                return self._aead.decrypt(nonce, text, context.encode())
        except (InvalidTag, ValueError):
            pass
        raise RoostError(f"A stored secret cannot be read: it is damaged, or {KEY_FILE} was replaced. Set it again.")
