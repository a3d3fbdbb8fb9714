"""Keeps apart the cookies of previews on ports, which a browser holds in one jar and sends to all of them.

Each cookie of a preview has a twin: an `HttpOnly` cookie, under a name that only this preview has, which says whose it
is. One that scripts may read also keeps its own name, where the last preview to set it wins; its twin then has what is
needed to put it back. Everything is kept in the browser, so it expires and is cleared as cookies are.
"""

import contextlib
import hashlib
import time
from collections.abc import Collection, Iterable
from email.utils import formatdate, parsedate_to_datetime
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

STEM = "roost_preview"
TWIN = f"{STEM}."
MAX_COOKIE_BYTES = 4096
MAX_COOKIES = 1000
"""Of one request or answer. No browser keeps more, and sorting them must not hold up the loop."""
LONGEST_LIFE_SECONDS = 400 * 24 * 3600
"""Browsers keep no cookie longer."""

HIDDEN, COPY, CLAIM = "h", "c", "d"
"""A twin is an `HttpOnly` cookie itself, the copy of a readable one, or only the digest of one under its own name."""


class Cookie(NamedTuple):
    name: str
    value: str

    @classmethod
    def parse(cls, pair: str) -> Self:
        name, equals, value = pair.partition("=")
        return cls(name.strip(), value.strip()) if equals else cls("", pair.strip())

    def __str__(self) -> str:
        return f"{self.name}={self.value}" if self.name else self.value

    @property
    def digest(self) -> str:
        return hashlib.sha256(_bytes(str(self))).hexdigest()[:8]

    @property
    def is_roosts(self) -> bool:
        """A nameless cookie can pose as any."""
        return STEM in (self.name or self.value.partition("=")[0]).lower()


def parse_cookies(headers: Iterable[str]) -> list[Cookie]:
    """Not through a library's parser: pages can plant doubles, and cookies too odd for one."""
    return [Cookie.parse(pair) for header in headers for pair in header.split(";") if pair.strip()]


class Twin(NamedTuple):
    owner: str
    kind: str
    attributes: str
    cookie: Cookie

    @classmethod
    def read(cls, stored: Cookie) -> Self:
        owner, _, name = stored.name.removeprefix(TWIN).partition(".")
        head, _, value = stored.value.partition("|")
        return cls(owner, head[:1], unquote(head[1:]), Cookie(name, value))

    @property
    def stored(self) -> Cookie:
        value = f"{self.kind}{quote(self.attributes, safe='/=:')}|{self.cookie.value}"
        return Cookie(f"{TWIN}{self.owner}.{self.cookie.name}", value)

    @property
    def digest(self) -> str:
        return self.cookie.value if self.kind == CLAIM else self.cookie.digest

    @property
    def original(self) -> str:
        """The `Set-Cookie` that puts a copied cookie back."""
        return f"{self.cookie}; {self.attributes}"


def unclaimed(cookies: list[Cookie]) -> list[Cookie]:
    """Those that no twin accounts for: a script has set them, or another program on the host."""
    claimed = {twin.digest for twin in _twins(cookies) if twin.kind != HIDDEN}
    return [cookie for cookie in cookies if not cookie.is_roosts and cookie.digest not in claimed]


class Jar:
    """One request's cookies, as the preview `owner` may see them. `foreign` are digests known not to be its own."""

    def __init__(self, owner: str, cookies: list[Cookie], path: str, foreign: Collection[str] = ()) -> None:
        self._owner = owner
        self._folder = path.partition("?")[0].rpartition("/")[0] or "/"
        self.own: list[Cookie] = []
        self._mends: list[tuple[str, str]] = []
        twins = [twin for twin in _twins(cookies) if twin.owner == owner]
        hidden = {twin.cookie.name for twin in twins if twin.kind == HIDDEN}
        fresh = [each for each in unclaimed(cookies) if each.digest not in foreign and each.name not in hidden]
        scripted = {cookie.name for cookie in fresh}
        present = {cookie.digest: cookie for cookie in cookies if not cookie.is_roosts}
        names = {cookie.name for cookie in present.values()}
        for twin in twins:
            name = twin.cookie.name
            if twin.kind == HIDDEN:
                self.own.append(twin.cookie)
            elif twin.digest in present:
                self.own.append(present[twin.digest])
            elif name in scripted:
                continue
            elif twin.kind == COPY and name in names:  # Another preview has taken the name.
                self.own.append(twin.cookie)
                self._mends.append((name, twin.original))
            else:  # A script has deleted it.
                self._mends.append((name, f"{twin.stored.name}=; {twin.attributes or 'Path=/'}; Max-Age=0"))
        copied = {twin.cookie.name: twin.attributes for twin in twins if twin.kind == COPY}
        for cookie in fresh:
            self.own.append(cookie)
            if attributes := copied.get(cookie.name):
                twin = self._twin_of(cookie, COPY, attributes)
            else:
                twin, attributes = self._twin_of(cookie, CLAIM), f"Path=/; Max-Age={LONGEST_LIFE_SECONDS}"
            self._mends.append((cookie.name, f"{twin.stored}; {attributes}; HttpOnly"))
        self._under_own_name = {cookie.name for cookie in self.own if cookie.digest in present}
        others = (twin for twin in _twins(cookies) if twin.owner != owner and twin.kind == COPY)
        self._wanted_by_others = {twin.cookie.name: twin.original for twin in others if twin.cookie.name in names}

    def answer(self, set_cookies: list[str]) -> list[str]:
        """The `Set-Cookie` headers for the browser, given those of the preview's server."""
        named = {Cookie.parse(header.partition(";")[0]).name for header in set_cookies}
        headers = [header for name, header in self._mends if name not in named]
        headers += [each for header in set_cookies[:MAX_COOKIES] for each in self._set(header)]
        return [header for header in headers if header.replace("\t", "").isprintable()]

    def _set(self, header: str) -> list[str]:
        pair, *rest = header.split(";")
        cookie = Cookie.parse(pair)
        given = {name.strip().lower(): value.strip() for name, _, value in (each.partition("=") for each in rest)}
        expiry = _expiry(given)
        attributes = self._attributes(given, expiry)
        twin = self._twin_of(cookie, HIDDEN) if "httponly" in given else self._twin_of(cookie, COPY, attributes)
        headers = [f"{twin.stored}; {attributes}; HttpOnly"]
        if twin.kind != HIDDEN:
            headers.append(header)
        elif cookie.name in self._under_own_name:
            headers.append(f"{cookie.name}=; {attributes}; Max-Age=0")
        if expiry is not None and expiry <= time.time() and cookie.name in self._wanted_by_others:
            headers.append(self._wanted_by_others[cookie.name])
        return headers

    def _twin_of(self, cookie: Cookie, kind: str, attributes: str = "") -> Twin:
        twin = Twin(self._owner, kind, attributes, cookie)
        if kind == CLAIM or len(_bytes(str(twin.stored))) > MAX_COOKIE_BYTES:
            return Twin(self._owner, CLAIM, "", Cookie(cookie.name, cookie.digest))
        return twin

    def _attributes(self, given: dict[str, str], expiry: float | None) -> str:
        """In a form that means the same in the answer to any later request."""
        path = given.get("path", "")
        attributes = [f"Path={path if path.startswith('/') else self._folder}"]
        if expiry is not None:
            attributes.append(f"Expires={formatdate(expiry, usegmt=True)}")
        if "samesite" in given:
            attributes.append(f"SameSite={given['samesite']}")
        return "; ".join(attributes + [flag for flag in ("Secure", "Partitioned") if flag.lower() in given])


def _twins(cookies: list[Cookie]) -> list[Twin]:
    return [Twin.read(cookie) for cookie in cookies if cookie.name.startswith(TWIN)]


def _expiry(attributes: dict[str, str]) -> float | None:
    with contextlib.suppress(ValueError):
        seconds = min(int(attributes.get("max-age", "")), LONGEST_LIFE_SECONDS)
        return time.time() + seconds if seconds > 0 else 0
    with contextlib.suppress(ValueError, OverflowError):
        expires = parsedate_to_datetime(attributes.get("expires", "")).timestamp()
        return min(max(expires, 0), time.time() + LONGEST_LIFE_SECONDS)
    return None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
