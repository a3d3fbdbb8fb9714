"""Encrypting a backup as an age file, which the `age` program opens too."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import pyrage

from roost_vm.errors import RoostError

AGE_START = b"age-encryption.org/"


def parse_recipient(text: str) -> object:
    kind = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text.strip())
    except pyrage.RecipientError:
        # It is not quoted, since it may be a private key.
        raise RoostError(
            "That is not an age recipient. Give a public key: `age1...` from age-keygen, or `ssh-ed25519 ...`."
        ) from None


@contextlib.contextmanager
def encrypting(file: IO[bytes], recipients: Sequence[object]) -> Iterator[IO[bytes]]:
    """What is written to the result reaches `file` only encrypted."""
    reading, writing = os.pipe()

    def encrypt() -> None:
        with open(reading, "rb") as plain:
            try:
                pyrage.encrypt_io(plain, file, list(recipients))
            except pyrage.EncryptError as error:
                raise OSError(str(error)) from None

    with ThreadPoolExecutor(1) as pool:
        encryption = pool.submit(encrypt)
        try:
            with open(writing, "wb") as plain:
                yield plain
        finally:
            encryption.result()  # Its error is the cause of a broken pipe.


def decrypt(file: Path, identity_file: Path | None, target: Path) -> None:
    if identity_file is None:
        raise RoostError(f"{file} is encrypted. Name the file with its private key, with --identity.")
    identities = _identities(identity_file)
    with open(file, "rb") as encrypted, open(target, "wb") as plain:
        try:
            pyrage.decrypt_io(encrypted, plain, identities)
        except (pyrage.DecryptError, OSError) as error:
            raise RoostError(
                f"{file} could not be decrypted with {identity_file} ({error}). Nothing was restored."
            ) from None


def _identities(file: Path) -> list[object]:
    data = file.read_bytes()
    keys = [word for word in data.decode(errors="replace").split() if word.startswith("AGE-SECRET-KEY-")]
    try:
        return [pyrage.x25519.Identity.from_str(key) for key in keys] or [pyrage.ssh.Identity.from_buffer(data)]
    except pyrage.IdentityError:
        raise RoostError(
            f"{file} holds no private key that roost can use. If it has a passphrase or needs a plugin, "
            "decrypt the backup with `age --decrypt`, and restore the result."
        ) from None
