"""The authorities that upstreams' certificates are checked against."""

import codecs
import functools
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from roost_vm.errors import RoostError


class Trust:
    """The system's authorities, and those in the operator's file."""

    def __init__(self, extra_file: Path | None) -> None:
        self.extra_pem = read_certificates(extra_file) if extra_file else ""

    @functools.cached_property
    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        if self.extra_pem:
            context.load_verify_locations(cadata=self.extra_pem)
        return context


def read_certificates(path: Path) -> str:
    """Return the certificates of a PEM or DER file and nothing else of it: machines get them, and it may hold a key."""
    try:
        data = path.read_bytes()
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
        if b"-----BEGIN" in data:
            lines = (line.strip() for line in data.removeprefix(codecs.BOM_UTF8).splitlines())
            certificates = x509.load_pem_x509_certificates(b"\n".join(filter(None, lines)))
        else:
            certificates = [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise RoostError(f"Cannot read the setting upstream_ca's file {path}: {error.strerror}.") from None
    except ValueError:
        raise RoostError(
            f"The setting upstream_ca names {path}, which holds no whole PEM or DER certificate."
        ) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
