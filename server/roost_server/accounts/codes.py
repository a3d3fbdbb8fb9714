"""Pairing codes as people read and type them."""

import secrets
import unicodedata

from roost_server.store.cipher import token_digest

ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
"""Crockford's base 32, which leaves out the letters that look like others."""
LENGTH = 10
_LOOK_ALIKES = str.maketrans("OIL", "011")


def new_code() -> str:
    code = "".join(secrets.choice(ALPHABET) for _ in range(LENGTH))
    return f"{code[: LENGTH // 2]}-{code[LENGTH // 2 :]}"


def code_digest(typed: str) -> str:
    """What is stored of a code. Case, spaces, dashes and look-alikes do not matter, and a whole link will do."""
    code = unicodedata.normalize("NFKC", typed.rpartition("#pair=")[2]).upper().translate(_LOOK_ALIKES)
    return token_digest("".join(filter(str.isalnum, code)))


def pairing_link(base_url: str, code: str) -> str:
    """The code goes in the fragment, which a browser sends to no server and no log."""
    return f"{base_url}/#pair={code}"
