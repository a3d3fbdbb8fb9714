"""Tells someone who shares a preview who will not be able to reach its address."""

import ipaddress

from yarl import URL

from roost_server.http.reach import is_loopback

LOCAL_ENDINGS = (".local", ".lan", ".internal", ".home.arpa")
FIX = "To be reached from anywhere, the server needs a public name: `roost up --domain NAME`."


def warning_for(origin: str, public: bool) -> str | None:
    url = URL(origin)
    host = url.host or ""
    left_out = "so the link will not work for anyone else" + (", or for a webhook's sender" if public else "")
    if is_loopback(host):
        return f"Only the server's own computer can reach {host}, {left_out}. {FIX}"
    if host.endswith(".ts.net"):
        return f"Only devices on your tailnet can reach {host}, {left_out}. {FIX}"
    if _is_local(host):
        return f"Only devices on the server's own network can reach {host}, {left_out}. {FIX}"
    if url.scheme != "https":
        return "The server has no HTTPS, so the link and its traffic can be read on their way."
    return None


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(LOCAL_ENDINGS)
