"""The front door's listening socket, host key and algorithms."""

import logging
import socket
from typing import Any

import asyncssh
from asyncssh.kex import get_default_kex_algs
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from roost_server.http.listener import bind
from roost_server.http.settings import split_address
from roost_server.ssh.settings import DEFAULT_PORT, SshSettings
from roost_vm.errors import RoostError

log = logging.getLogger(__name__)

LOGIN_SECONDS = 60
KEEPALIVE_SECONDS = 30
WINDOW_BYTES = 1024 * 1024
VERSION = "OpenSSH-compatible_roost"
"""OpenSSH says that its output is closed, as after `| head`, only to a server whose name starts with its own."""
KEY_EXCHANGES = [
    name
    for name in map(bytes.decode, get_default_kex_algs())  # The post-quantum ones depend on the installed libraries.
    if "25519" in name or name in ("diffie-hellman-group16-sha512", "diffie-hellman-group18-sha512")
]
CIPHERS = [
    *("chacha20-poly1305@openssh.com", "aes256-gcm@openssh.com", "aes128-gcm@openssh.com"),
    *("aes256-ctr", "aes192-ctr", "aes128-ctr"),
]
MACS = ["hmac-sha2-256-etm@openssh.com", "hmac-sha2-512-etm@openssh.com", "hmac-sha2-256", "hmac-sha2-512"]


def host_key(seed: bytes) -> asyncssh.SSHKey:
    key = Ed25519PrivateKey.from_private_bytes(seed)
    return asyncssh.import_private_key(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def bind_door(settings: SshSettings, gateway_host: str) -> socket.socket | None:
    """An address that was asked for must be free. The default one being taken is no reason not to start."""
    if settings.ssh_listen == "off":
        return None
    if settings.ssh_listen:
        return bind(*split_address("ssh_listen", settings.ssh_listen), "ROOST_SSH_LISTEN")
    try:
        return bind(gateway_host, DEFAULT_PORT, "ROOST_SSH_LISTEN")
    except RoostError as error:
        log.warning("The SSH port is off. %s", error)
        return None


def server_options(key: asyncssh.SSHKey) -> dict[str, Any]:
    """For connections to the port and through the gateway alike."""
    return {
        "server_host_keys": [key],
        "server_version": VERSION,
        "kex_algs": KEY_EXCHANGES,
        "encryption_algs": CIPHERS,
        "mac_algs": MACS,
        "login_timeout": LOGIN_SECONDS,
        "keepalive_interval": KEEPALIVE_SECONDS,
        "window": WINDOW_BYTES,
        "compression_algs": None,  # It would run on the loop that every user shares.
        "encoding": None,
        "line_editor": False,
        "agent_forwarding": False,  # `Endpoint` answers that request itself.
        "gss_host": None,
    }
