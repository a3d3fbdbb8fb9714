"""Adds authorities to a machine's own store, in place of those that it added before.

It runs among the user's programs, since the files are theirs, and as a script with the standard library only:
system_store.py FILE MARK. The bundle ends with the line MARK once all is done.
"""

import base64
import hashlib
import itertools
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDER = Path("/etc/ssl/certs")
BUNDLE = FOLDER / "ca-certificates.crt"
KEYSTORE = FOLDER / "java/cacerts"
SOURCES = Path("/usr/local/share/ca-certificates")
"""What `update-ca-certificates` makes the store from. That program is too slow for a boot."""

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----(.+?)-----END CERTIFICATE-----", re.DOTALL)
_LINKS = "[0-9a-f]" * 8 + ".[0-9]*"
_KEYSTORE_HEADER = struct.pack("!II", 0xFEEDFEED, 2)
_KEYSTORE_SALT = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"  # Java's usual password, and the format's words.


def read(path: Path) -> list[bytes]:
    text = path.read_text(errors="replace") if path.exists() else ""
    return [base64.b64decode(body) for body in _CERTIFICATE.findall(text)]


def as_pem(certificate: bytes) -> bytes:
    lines = re.findall(b".{1,64}", base64.b64encode(certificate))
    return b"\n".join([b"-----BEGIN CERTIFICATE-----", *lines, b"-----END CERTIFICATE-----\n"])


def name_of(certificate: bytes) -> str:
    return f"roost-{hashlib.sha256(certificate).hexdigest()[:16]}"


def replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # Or a crash could keep the mark, and empty the files that it vouches for.
    draft.replace(path)


def rehash(folder: Path) -> None:
    """Make anew the links by which OpenSSL finds a subject's certificates: HASH.0, HASH.1 and so on, with no gap."""
    links = [link for link in folder.glob(_LINKS) if link.is_symlink()]
    broken = {link.stem for link in links if not link.exists()}
    for link in links:
        if link.stem in broken:  # `rehash` would keep the broken one, and a look-up would end there.
            link.unlink()
    subprocess.run(["openssl", "rehash", folder], check=True, stderr=subprocess.DEVNULL)


def add_links(names: list[str]) -> None:
    """As `rehash` of the store would, without parsing the hundreds of certificates that have their links."""
    with tempfile.TemporaryDirectory(dir=FOLDER, prefix=".") as apart:
        for name in names:
            Path(apart, name).symlink_to(FOLDER / name)
        rehash(Path(apart))
        for link in Path(apart).glob(_LINKS):
            places = (FOLDER / f"{link.stem}.{number}" for number in itertools.count())
            next(place for place in places if not os.path.lexists(place)).symlink_to(link.readlink())


def keystore_with(keystore: bytes, certificates: list[bytes]) -> bytes:
    """Java's JKS format is a header, a count, the entries and a digest."""
    count, entries = int.from_bytes(keystore[8:12]), keystore[12:-20]
    for certificate in certificates:
        if certificate not in entries:
            name = name_of(certificate).encode()
            fields = (2, len(name), name, int(time.time() * 1000), 5, b"X.509", len(certificate))
            count, entries = count + 1, entries + struct.pack(f"!IH{len(name)}sQH5sI", *fields) + certificate
    body = _KEYSTORE_HEADER + count.to_bytes(4) + entries
    return body + hashlib.sha1(_KEYSTORE_SALT + body).digest()


def update_keystore(certificates: list[bytes]) -> None:
    """One that its user gave another format or password is left to them."""
    keystore = KEYSTORE.read_bytes() if KEYSTORE.exists() else keystore_with(b"", [])
    if keystore_with(keystore, []) == keystore:
        replace(KEYSTORE, keystore_with(keystore, certificates))


def main(file: str, mark: str) -> None:
    os.umask(0o022)
    earlier = [*FOLDER.glob("roost-*.pem"), *SOURCES.glob("roost.crt"), *SOURCES.glob("roost-*.crt")]
    withdrawn = {certificate for path in earlier for certificate in read(path)}
    own = [certificate for certificate in read(BUNDLE) if certificate not in withdrawn]
    added = [certificate for certificate in read(Path(file)) if certificate not in own]
    bundle = b"".join(map(as_pem, own + added))
    replace(BUNDLE, bundle)
    has_sources = os.geteuid() == 0  # A sandbox's /usr is the host's.
    for path in earlier:
        if has_sources or path.parent == FOLDER:
            path.unlink()
    for certificate in added:
        replace(FOLDER / f"{name_of(certificate)}.pem", as_pem(certificate))
        if has_sources:
            replace(SOURCES / f"{name_of(certificate)}.crt", as_pem(certificate))
    if earlier:
        rehash(FOLDER)
    else:
        add_links([f"{name_of(certificate)}.pem" for certificate in added])
    if Path("/usr/lib/jvm").exists():
        update_keystore(own + added)
    replace(BUNDLE, bundle + f"{mark}\n".encode())


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
