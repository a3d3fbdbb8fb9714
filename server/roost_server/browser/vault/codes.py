"""One-time codes: computed from an authenticator's key, or found in a mail."""

import base64
import re
from urllib.parse import parse_qsl, urlsplit

from cryptography.hazmat.primitives.hashes import SHA1, SHA256, SHA512
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from roost_vm.errors import RoostError

MAX_MAIL_CHARS = 20_000
NEAR_CHARS = 80
"""How far a code may stand from the word that announces it."""

_HASHES: dict[str, SHA1 | SHA256 | SHA512] = {"SHA1": SHA1(), "SHA256": SHA256(), "SHA512": SHA512()}
_ANNOUNCEMENT = re.compile(
    r"code\b|\b(?:otp|pin|one.time|verif|c[oó]digo|codice|kod)|код|验证码|認証|コード|인증", re.IGNORECASE
)
_CANDIDATE = re.compile(
    r"(?<![A-Za-z0-9#$€£/=+])(?<![0-9][-.,: ])"
    r"(?:[0-9]{3}[- ][0-9]{3}|[0-9]{4,8}|(?=[A-Z]*[0-9])[A-Z0-9]{5,8})"
    r"(?![A-Za-z0-9%@/]|[-.,: ][0-9])"
)
_YEAR = re.compile(r"(19|20)[0-9]{2}")


def totp(key: str, now: float) -> str:
    """The code at `now` for a key in base 32, or for an `otpauth://totp/` address."""
    try:
        options = {"secret": key}
        if "://" in key:
            address = urlsplit(key.strip())
            if (address.scheme, address.netloc.lower()) != ("otpauth", "totp"):
                raise ValueError
            options = {name.lower(): value for name, value in parse_qsl(address.query)}
        letters = re.sub(r"[\s=-]", "", options["secret"])
        secret = base64.b32decode(letters + "=" * (-len(letters) % 8), casefold=True)
        digits, period = int(options.get("digits", 6)), int(options.get("period", 30))
        if not secret or period < 1 or "encoder" in options:
            raise ValueError
        algorithm = _HASHES[options.get("algorithm", "SHA1").upper()]
        return TOTP(secret, digits, algorithm, period, enforce_key_length=False).generate(now).decode()
    except (KeyError, ValueError):
        raise RoostError(
            "The authenticator key is not valid. Give its letters and digits, or its otpauth://totp/ address."
        ) from None


def code_in(subject: str, text: str) -> str | None:
    """The number nearest to a word such as "code", or else the mail's only number of six digits."""
    mail = re.sub(r"\s{2,}", "\n", re.sub(r"https?://\S+", "", f"{subject}\n{text[:MAX_MAIL_CHARS]}"))
    words = [word.span() for word in _ANNOUNCEMENT.finditer(mail)][:100]
    found = [each for each in _CANDIDATE.finditer(mail) if not _YEAR.fullmatch(each[0])]

    def distance(number: re.Match[str]) -> float:
        gaps = (max(start - number.end(), number.start() - end) for start, end in words)
        return min(gaps, default=NEAR_CHARS + 1)

    if near := [each for each in found if distance(each) <= NEAR_CHARS]:
        return _joined(min(near, key=distance)[0])
    plain = {code for each in found if len(code := _joined(each[0])) == 6 and code.isdigit()}
    return plain.pop() if len(plain) == 1 else None


def _joined(code: str) -> str:
    return re.sub(r"[- ]", "", code)
