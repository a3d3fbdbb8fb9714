"""Reads a public key as people paste or save it."""

import re
from typing import cast

import asyncssh
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from roost_vm.errors import RoostError

MIN_RSA_BITS = 2048
ONE_LINE_KEY = re.compile(r"(?:^|\s)[\"']?((?:ssh|ecdsa|sk)-[\w@.-]+)\s+(AAAA.*)", re.DOTALL)
WHAT_TO_GIVE = "Give the content of a file such as ~/.ssh/id_ed25519.pub, which starts with ssh-ed25519."


def read_public_key(text: str) -> asyncssh.SSHKey:
    """Accepts OpenSSH's one-line form, even if a mail program has wrapped it, and the RFC 4716 and PEM forms."""
    text = text.removeprefix("\ufeff").replace("\N{NO-BREAK SPACE}", " ")
    if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
        raise RoostError(f"That is a private key, which should never leave your computer. {WHAT_TO_GIVE}")
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    text = "\n".join(lines)
    key = _import(text + "\n") if text.startswith("----") else _one_line(text)
    if key is None:
        raise RoostError(f"That is not an SSH public key, or part of it is missing. {WHAT_TO_GIVE}")
    short = key.get_algorithm() == "ssh-rsa" and cast(RSAPublicKey, key.pyca_key).key_size < MIN_RSA_BITS
    if short or key.get_algorithm() == "ssh-dss":
        raise RoostError(
            f"DSA keys and RSA keys under {MIN_RSA_BITS} bits are too weak. Make one with `ssh-keygen -t ed25519`."
        )
    return key


def _one_line(text: str) -> asyncssh.SSHKey | None:
    if not (match := ONE_LINE_KEY.search(text)):
        return None
    algorithm, rest = match.groups()
    if text[: match.start()].strip():
        # Dropping `command=` or `from=` in silence would grant more than was meant.
        raise RoostError(f"Options and host names before {algorithm} are not supported. Give the key alone.")
    if ONE_LINE_KEY.search(rest):
        raise RoostError("That is more than one key. Add them one at a time.")
    if "-cert-" in algorithm:
        raise RoostError(f"Certificates are not supported. {WHAT_TO_GIVE}")
    words = rest.strip("\"'").split()
    for count in range(1, min(len(words), 50) + 1):  # The key may have been wrapped into several words.
        if key := _import(f"{algorithm} {''.join(words[:count])}"):
            key.set_comment(" ".join(words[count:]) or None)
            return key
    return None


def _import(text: str) -> asyncssh.SSHKey | None:
    try:
        return asyncssh.import_public_key(text.encode())
    except ValueError:
        return None
