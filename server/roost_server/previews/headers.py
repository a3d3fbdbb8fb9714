"""Which requests a preview accepts, and what changes in headers on their way to the guest and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Headers = list[tuple[str, str]]

COOKIE_STEM = "roost_preview"
HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "transfer-encoding"}
    | {"upgrade", "expect", "proxy-connection"}
)
# With previews on ports, these would reach beyond the preview to the gateway's whole host name. A reverse proxy in
# front would take the X-Accel ones as orders.
OVERREACHING = ("strict-transport-security", "clear-site-data", "alt-svc", "x-accel-", "x-sendfile")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


def comes_from(origin: str, headers: Mapping[str, str]) -> bool:
    """Whether a request was made by the preview's own pages, or by the user typing its address.

    Previews are the same site as each other, so SameSite cookies do not keep them apart.
    """
    if (site := headers.get("Sec-Fetch-Site")) is not None:
        return site in ("same-origin", "none")
    if (sender := headers.get("Origin")) is not None:
        return sender == origin
    return "Referer" not in headers or _is_under(headers["Referer"], origin)


def preview_cookies(cookie_headers: Iterable[str]) -> list[str]:
    """The value of each. Not through a parser: pages can plant twins, and cookies too odd for one."""
    pairs = (pair for header in cookie_headers for pair in header.split(";"))
    return [pair.partition("=")[2].strip() for pair in pairs if _is_ours(pair)]


@dataclass(frozen=True)
class Translation:
    """Makes the guest's server believe it is visited at localhost, which is the one name development servers trust."""

    origin: str
    port: int

    def inbound(self, headers: Headers) -> Headers:
        inside = f"http://localhost:{self.port}"
        result = [("Host", f"localhost:{self.port}")]
        for name, value in _end_to_end(headers):
            key = name.lower()
            if key in ("host", "forwarded", "x-real-ip") or key.startswith("x-forwarded-"):
                continue
            if key == "cookie":
                value = "; ".join(pair.strip() for pair in value.split(";") if not _is_ours(pair))
                if not value:
                    continue
            elif key in ("origin", "referer") and _is_under(value, self.origin):
                value = inside + value.removeprefix(self.origin)
            result.append((name, value))
        return result

    def outbound(self, headers: Headers) -> Headers:
        result = []
        for name, value in _end_to_end(headers):
            key = name.lower()
            if key.startswith(OVERREACHING) or key == "cross-origin-resource-policy":
                continue
            if key == "set-cookie":
                pair, *attributes = value.split(";")
                if _is_ours(pair):
                    continue
                value = ";".join([pair, *(each for each in attributes if _name(each).lower() != "domain")])
            elif key == "location":
                value = self._outside(value)
            elif key == "cache-control":
                # No shared cache in front may serve the owner's pages to someone else.
                kept = [each.strip() for each in value.split(",")]
                value = ", ".join(each for each in kept if _name(each).lower() not in ("public", "s-maxage"))
            result.append((name, value))
        return [
            *result,
            ("Cache-Control", "private"),
            # Over plain HTTP a browser may not say who asks; it still enforces these itself.
            ("Cross-Origin-Resource-Policy", "same-origin"),
            ("Content-Security-Policy", "frame-ancestors 'self'"),
        ]

    def _outside(self, url: str) -> str:
        for host in LOOPBACK_NAMES:
            if _is_under(url, inside := f"http://{host}:{self.port}"):
                return self.origin + url.removeprefix(inside)
        return url


def local_path(path: str) -> bool:
    """Whether a browser sent to `path` stays on the same origin."""
    return path.startswith("/") and path.isprintable() and "\\" not in path and not path.startswith("//")


def _is_under(url: str, origin: str) -> bool:
    return url == origin or url.startswith((origin + "/", origin + "?"))


def _name(pair: str) -> str:
    return pair.partition("=")[0].strip()


def _is_ours(pair: str) -> bool:
    """Cookies ignore ports, so one preview is sent the cookies of the others too. A nameless one can pose as any."""
    return COOKIE_STEM in _name(pair.strip().lstrip("=")).lower()


def _end_to_end(headers: Headers) -> Headers:
    named = {
        each.strip().lower() for name, value in headers if name.lower() == "connection" for each in value.split(",")
    }
    dropped = HOP_BY_HOP | named
    return [(name, value) for name, value in headers if name.lower() not in dropped]
