"""The HTTP client beneath each model's SDK."""

import os
import ssl
from pathlib import Path

import httpx2

from roost_harness.contract import ModelError

MACHINES_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
CONNECT_SECONDS = 60
SILENCE_SECONDS = 300
"""How long a stream may send nothing, not even a ping."""
TIMEOUT = httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)


def new_http_client() -> httpx2.AsyncClient:
    """It speaks HTTP/1.1, on which closing a stream early cancels the upstream request, and uses no proxy.

    It keeps no idle connection, since every one of them would be dead after a sleep.
    """
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(verify=_authorities(), limits=limits))


def _authorities() -> ssl.SSLContext | bool:
    """A machine's store has each authority of its bundle in a file too, and then only the one in use is parsed."""
    bundle = Path(os.environ.get("SSL_CERT_FILE", ""))
    if bundle == MACHINES_BUNDLE and any(bundle.parent.glob("roost-*.pem")):
        return ssl.create_default_context(capath=bundle.parent)
    return True


def broken(error: Exception) -> ModelError:
    cause = error.__cause__ or error
    return ModelError(f"The connection to the model failed ({str(cause) or type(cause).__name__}).", "retry")
