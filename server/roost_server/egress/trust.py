"""The authorities that upstreams' certificates are checked against, here and in machines."""

import functools
import re
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from roost_vm.decoding import decode
from roost_vm.errors import RoostError

SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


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


def host_authorities() -> list[str]:
    """Each authority of this host's store and of `$SSL_CERT_FILE`, in PEM."""
    files = [Path(name) for name in (*SYSTEM_BUNDLES, ssl.get_default_verify_paths().cafile) if name]
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    return list(dict.fromkeys(f"{pem}\n" for text in texts for pem in _CERTIFICATE.findall(text)))


def read_certificates(path: Path) -> str:
    """Return the certificates of a PEM or DER file and nothing else of it: machines get them, and it may hold a key."""
    try:
        data = path.read_bytes()
        if "-----BEGIN" in (text := decode(data, "utf-8")):
            certificates = x509.load_pem_x509_certificates(
                "\n".join(filter(None, map(str.strip, text.splitlines()))).encode()
            )
        else:
            certificates = [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise RoostError(f"Cannot read the setting upstream_ca's file {path}: {error.strerror}.") from None
    except ValueError:
        raise RoostError(
            f"The setting upstream_ca names {path}, which holds no whole PEM or DER certificate."
        ) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
