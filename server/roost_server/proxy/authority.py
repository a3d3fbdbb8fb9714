"""roost's certificate authority, which only its own machines trust."""

import datetime
import functools
import ipaddress
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from roost_server.egress.names import is_address

AUTHORITY_DAYS = 20 * 365
CERTIFICATE_DAYS = 30
CLOCK_SLACK_DAYS = 2
CACHED_CONTEXTS = 256
_PEM = serialization.Encoding.PEM


class CertificateAuthority:
    def __init__(self, pem: str) -> None:
        """`pem` holds the certificate and its key, as `create` returns them."""
        self._certificate = x509.load_pem_x509_certificate(pem.encode())
        self.certificate_pem = self._certificate.public_bytes(_PEM).decode()
        key = serialization.load_pem_private_key(pem.encode(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._server_key = ec.generate_private_key(ec.SECP256R1())
        self._cached = functools.lru_cache(CACHED_CONTEXTS)(self._mint)

    @staticmethod
    def create() -> str:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name("roost egress authority")
        certificate = (
            _draft(name, key, AUTHORITY_DAYS)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return (certificate.public_bytes(_PEM) + _key_pem(key)).decode()

    def context(self, host: str, *, http2: bool = True) -> ssl.SSLContext:
        """A server context with a certificate for `host`, renewed daily."""
        return self._cached(host, http2, datetime.date.today())

    def _mint(self, host: str, http2: bool, _day: datetime.date) -> ssl.SSLContext:
        name = x509.IPAddress(ipaddress.ip_address(host)) if is_address(host) else x509.DNSName(host)
        certificate = (
            _draft(_name("roost egress"), self._server_key, CERTIFICATE_DAYS)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.num_tickets = 0
        context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
        with tempfile.NamedTemporaryFile() as file:  # The ssl module reads keys from nowhere else.
            file.write(_key_pem(self._server_key) + certificate.public_bytes(_PEM))
            file.flush()
            context.load_cert_chain(file.name)
        return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=CLOCK_SLACK_DAYS))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
