"""The proxy that HTTPS_PROXY names, for a host that has no other way out."""

import asyncio
import base64
import re
import socket
import urllib.request
from dataclasses import dataclass, field

from yarl import URL

from roost_vm.errors import RoostError, UnavailableError

MAX_ANSWER_BYTES = 16 * 1024


class ProxyRefusalError(UnavailableError):
    def __init__(self, host: str, port: int, answer: int) -> None:
        advice = {
            403: "Ask those who run it to allow that, or add the host to the server's NO_PROXY.",
            **dict.fromkeys((401, 407), "It wants a login, which the server's operator can put in HTTPS_PROXY."),
        }.get(answer, "Try again.")
        super().__init__(f"roost could not reach {host} on port {port}: the network's proxy said {answer}. {advice}")
        self.answer = answer


@dataclass(frozen=True)
class OuterProxy:
    url: URL = field(repr=False)
    exceptions: str = ""
    """As NO_PROXY lists them."""

    @classmethod
    def of_environment(cls) -> "OuterProxy | None":
        proxies = urllib.request.getproxies()
        if not (text := proxies.get("https", "").strip()):
            return None
        try:
            url = URL(text if "://" in text else f"http://{text}")
        except ValueError:
            url = URL()
        if url.scheme != "http" or not url.host:  # It may hold a password, so it is not quoted.
            raise RoostError("HTTPS_PROXY must be like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, or unset.")
        return cls(url, proxies.get("no", ""))

    def serves(self, host: str, port: int) -> bool:
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        return not bypass(_authority(host, port), {"no": self.exceptions})

    async def tunnel(self, connection: socket.socket, host: str, target: str, port: int) -> None:
        """Have the proxy join `connection` to `target`, which is `host` or one of its addresses."""
        loop, authority = asyncio.get_running_loop(), _authority(target, port)
        lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
        if self.url.user:
            login = base64.b64encode(f"{self.url.user}:{self.url.password or ''}".encode()).decode()
            lines.append(f"Proxy-Authorization: Basic {login}")
        await loop.sock_sendall(connection, "\r\n".join([*lines, "", ""]).encode())
        head = b""
        # A byte at a time, since what follows may already be a mail server's greeting.
        while not head.endswith((b"\n\r\n", b"\n\n")):
            if len(head) > MAX_ANSWER_BYTES or not (byte := await loop.sock_recv(connection, 1)):
                head = b""
                break
            head += byte
        if not (status := re.match(rb"HTTP/1\.[01] (\d{3})", head)):
            raise UnavailableError(f"roost could not reach {host}: HTTPS_PROXY names no HTTP proxy, or it hung up.")
        if not status[1].startswith(b"2"):
            raise ProxyRefusalError(host, port, int(status[1]))


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
