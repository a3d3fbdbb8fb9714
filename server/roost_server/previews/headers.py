"""Which requests a preview accepts, and what changes in headers on their way to the guest and back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from roost_server.previews.cookies import TWIN, Cookie, Jar, parse_cookies

Headers = list[tuple[str, str]]

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "expect", "proxy-connection"}
)
# With previews on ports, these would reach beyond the preview to the gateway's whole host name. A reverse proxy in
# front would take the X-Accel ones as orders.
OVERREACHING = ("strict-transport-security", "clear-site-data", "alt-svc", "x-accel-", "x-sendfile")
LOOPBACK_URL = re.compile(r"http://(?:localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0):([0-9]{1,5})([/?].*)?")
OTHER_PORT = "/.roost/port/"
"""Under this and a number, a preview's pages find the machine's other ports."""
SHARED = "/.roost/share/"
"""Under this and a token, a public link finds its port."""


def comes_from(origin: str, headers: Mapping[str, str]) -> bool:
    """Whether a request was made by the preview's own pages, or by the user typing its address.

    Previews are the same site as each other, so SameSite cookies do not keep them apart.
    """
    if (site := headers.get("Sec-Fetch-Site")) is not None:
        return site in ("same-origin", "none")
    if (sender := headers.get("Origin")) is not None:
        return sender == origin
    return "Referer" not in headers or _is_under(headers["Referer"], origin)


def sender_of(headers: Mapping[str, str]) -> str:
    """The origin of the page that made a request, or nothing."""
    return headers.get("Origin") or "/".join(headers.get("Referer", "").split("/")[:3])


def is_navigation(headers: Mapping[str, str]) -> bool:
    """Whether a browser will show the answer as a page. Over plain HTTP it does not say so outright."""
    if (mode := headers.get("Sec-Fetch-Mode")) is not None:
        return mode == "navigate"
    # Java's HTTP client asks for HTML first too, but puts a space after the comma.
    return re.match(r"text/html,\S", headers.get("Accept", "")) is not None


def preview_cookies(cookie_headers: Iterable[str]) -> list[str]:
    """The value of each that may hold a pass."""
    return [each.value for each in parse_cookies(cookie_headers) if each.is_roosts and not each.name.startswith(TWIN)]


class Caller(NamedTuple):
    """Another preview of the same machine."""

    origin: str
    port: int


@dataclass(frozen=True)
class Translation:
    """Makes the guest's server believe it is visited at localhost, which is the one name development servers trust."""

    origin: str
    port: int
    jar: Jar | None = None
    """For a preview that shares its host name, and so its cookies, with others."""
    prefix: str = ""
    """What stands before the path that the server is asked for."""
    reaches_other_ports: bool = False
    page_port: int | None = None
    """The port that `origin` shows, if the request is for another."""
    caller: Caller | None = None

    def target(self, raw_path: str) -> str:
        return "/" + raw_path.removeprefix(self.prefix).removeprefix("/") if self.prefix else raw_path

    def other_port_of_referrer(self, headers: Mapping[str, str]) -> str | None:
        """The folder of the port that the file which made this request came from, unless that is the page's own."""
        found = re.match(f"{re.escape(self.origin)}({re.escape(OTHER_PORT)}[0-9]+)/", headers.get("Referer", ""))
        return found[1] if found and not is_navigation(headers) else None

    def inbound(self, headers: Headers) -> Headers:
        result = [("Host", f"localhost:{self.port}")]
        for name, value in _end_to_end(headers):
            key = name.lower()
            if key in ("host", "cookie", "forwarded", "x-real-ip", "x-gradio-server") or key.startswith("x-forwarded-"):
                continue
            if key in ("origin", "referer"):
                value = self._inside(value)
            result.append((name, value))
        result += self._whereabouts(has_origin=any(name.lower() == "origin" for name, _ in result))
        sent = parse_cookies(value for name, value in headers if name.lower() == "cookie")
        if cookies := [each for each in (self.jar.own if self.jar else sent) if not each.is_roosts]:
            result.append(("Cookie", "; ".join(map(str, cookies))))
        return result

    def _inside(self, url: str) -> str:
        places = [(self.origin + self.prefix, self.port), (self.origin, self.page_port or self.port)]
        for outside, port in [*places, self.caller] if self.caller else places:
            if _is_under(url, outside):
                return f"http://localhost:{port}{url.removeprefix(outside)}"
        return url

    def _whereabouts(self, has_origin: bool) -> Headers:
        """Tells a server that builds whole addresses where the browser is.

        Next.js and Rails refuse a request whose Origin, which now says localhost, differs from X-Forwarded-Host.
        Gradio needs the address in those requests too, and has a header of its own for it.
        """
        if self.page_port:
            return []  # Its addresses should say localhost, which leads back to it.
        if has_origin:
            return [("X-Gradio-Server", self.origin)]
        scheme, _, host = self.origin.partition("://")
        return [("X-Forwarded-Host", host), ("X-Forwarded-Proto", scheme)]

    def outbound(self, headers: Headers, *, is_page: bool = False) -> Headers:
        """A page is never cached, so that it stops opening when its device is revoked."""
        result, cookies = [], []
        for name, value in _end_to_end(headers):
            key = name.lower()
            if key.startswith(OVERREACHING) or key == "cross-origin-resource-policy":
                continue
            if key == "set-cookie":
                pair, *attributes = value.split(";")
                if not Cookie.parse(pair).is_roosts:
                    cookies.append(";".join([pair, *self._cookie_attributes(attributes)]))
                continue
            if key == "location":
                value = self._outside(value)
            elif key == "access-control-allow-origin" and self.caller:
                named = LOOPBACK_URL.fullmatch(value)
                value = self.caller.origin if named and int(named[1]) == self.caller.port else value
            elif key == "cache-control":
                # No shared cache in front may serve the owner's pages to someone else.
                kept = [each.strip() for each in value.split(",")]
                value = ", ".join(each for each in kept if _name(each).lower() not in ("public", "s-maxage"))
            result.append((name, value))
        return [
            *result,
            *(("Set-Cookie", each) for each in (self.jar.answer(cookies) if self.jar else cookies)),
            ("Cache-Control", "private, no-store" if is_page else "private"),
            # Over plain HTTP a browser may not say who asks; it still enforces these itself.
            ("Cross-Origin-Resource-Policy", "same-site" if self.caller else "same-origin"),
            ("Content-Security-Policy", "frame-ancestors 'self'" + (f" {self.caller.origin}" if self.caller else "")),
            *([("Vary", "Origin, Referer")] if self.caller else []),
        ]

    def _cookie_attributes(self, attributes: list[str]) -> Iterable[str]:
        """As on localhost, a cookie for the root is every port's."""
        for each in attributes:
            name, value = _name(each).lower(), each.partition("=")[2].strip()
            if name == "path" and self.prefix and value.startswith("/") and value != "/":
                yield f" Path={self.prefix}{value}"
            elif name != "domain":
                yield each

    def _outside(self, url: str) -> str:
        if found := LOOPBACK_URL.fullmatch(url):
            port, rest = int(found[1]), found[2] or ""
            if port == self.port:
                return self.origin + self.prefix + rest
            if port == self.page_port:
                return self.origin + rest
            return f"{self.origin}{OTHER_PORT}{port}{rest}" if self.reaches_other_ports else url
        if _is_under(url, self.origin) and not self.page_port:
            return self.origin + self.prefix + url.removeprefix(self.origin)
        return self.prefix + url if local_path(url) else url


def local_path(path: str) -> bool:
    """Whether a browser sent to `path` stays on the same origin."""
    return path.startswith("/") and path.isprintable() and "\\" not in path and not path.startswith("//")


def _is_under(url: str, origin: str) -> bool:
    return url == origin or url.startswith((origin + "/", origin + "?"))


def _name(pair: str) -> str:
    return pair.partition("=")[0].strip()


def _end_to_end(headers: Headers) -> Headers:
    named = {
        each.strip().lower() for name, value in headers if name.lower() == "connection" for each in value.split(",")
    }
    dropped = HOP_BY_HOP | named
    return [(name, value) for name, value in headers if name.lower() not in dropped]
