"""Reading a certificate with its key, and choosing one for each TLS connection."""

import os
import ssl
import time
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding

from roost_vm.decoding import decode
from roost_vm.errors import RoostError

MAX_FILE_BYTES = 1024 * 1024
DER_SEQUENCE = b"\x30\x82", b"\x30\x81", b"\x30\x77", b"\x30\x2e"
RENEW_AFTER = 2 / 3  # of a certificate's life


@dataclass(frozen=True)
class Certificate:
    context: ssl.SSLContext
    names: tuple[str, ...]
    starts_at: float
    ends_at: float
    self_signed: bool

    @property
    def renew_at(self) -> float:
        return self.starts_at + (self.ends_at - self.starts_at) * RENEW_AFTER

    @property
    def expired(self) -> bool:
        return time.time() >= self.ends_at

    @property
    def last_day(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self.ends_at))

    def covers(self, host: str) -> bool:
        return host in self.names or f"*.{host.partition('.')[2]}" in self.names


class Keyring:
    """`context` stays the same object, so a listener that holds it presents a new certificate without a restart."""

    def __init__(self) -> None:
        self.main: Certificate | None = None
        self.by_name: dict[str, Certificate] = {}
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        if certificate := self.by_name.get((name or "").lower(), self.main):
            connection.context = certificate.context


def read_certificate(chain_file: Path, key_file: Path | None = None) -> Certificate:
    """Without `key_file`, the key is in the same file. Raises a `RoostError` that names the file and its fault."""
    chain, key = _chain(chain_file), _key(key_file or chain_file)
    leaf = next((each for each in chain if each.public_key() == key.public_key()), None)
    if leaf is None:
        raise RoostError(f"The key in {key_file or chain_file} does not belong to the certificate in {chain_file}.")
    ordered = [leaf, *(each for each in chain if each is not leaf)]
    try:
        context = _context(key_pem(key) + b"".join(each.public_bytes(Encoding.PEM) for each in ordered))
    except ssl.SSLError as error:
        raise RoostError(f"OpenSSL refuses the certificate in {chain_file} ({error.reason}). Get a new one.") from None
    starts, ends = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    return Certificate(context, _names(leaf), starts.timestamp(), ends.timestamp(), leaf.issuer == leaf.subject)


def key_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _read(path: Path) -> bytes:
    """DER as it is, and text as plain PEM however it was saved."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise RoostError(f"Cannot read {path}: {error.strerror}.") from None
    if raw.startswith(DER_SEQUENCE):
        return raw
    text = decode(raw).replace("\ufeff", "")
    return "".join(f"{line.strip()}\n" for line in text.splitlines() if line.strip()).encode()


def _chain(path: Path) -> list[x509.Certificate]:
    data = _read(path)
    try:
        if data.startswith(DER_SEQUENCE):
            return [x509.load_der_x509_certificate(data)]
        return x509.load_pem_x509_certificates(data)
    except ValueError:
        raise RoostError(f"{path} holds no whole certificate. Give a PEM file, such as fullchain.pem.") from None


def _key(path: Path) -> PrivateKeyTypes:
    data = _read(path)
    load = serialization.load_der_private_key if data.startswith(DER_SEQUENCE) else serialization.load_pem_private_key
    try:
        return load(data, None)
    except TypeError:
        raise RoostError(
            f"The key in {path} has a passphrase. Make a copy without: openssl pkey -in {path} -out plain.key"
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise RoostError(f"{path} holds no private key. Name the key's PEM file with --tls-key.") from None


def _names(certificate: x509.Certificate) -> tuple[str, ...]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return ()
    hosts = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)]
    return tuple(str(host).lower() for host in hosts)


def _context(pem: bytes) -> ssl.SSLContext:
    """`ssl` reads only files, and this way the key is written to none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
        file.write(pem)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
