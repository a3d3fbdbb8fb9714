"""The address that phones are given, and what stands between them and it."""

import time
from urllib.parse import urlsplit

from roost_server.http.reach import is_loopback
from roost_server.http.settings import GatewaySettings, split_address
from roost_server.sections import load_settings
from roost_server.settings import Settings

EXPIRY_WARNING_SECONDS = 14 * 24 * 3600


def load_served_settings(**flags: object) -> Settings:
    """The settings with `public_url` complete, which on a tailnet takes asking Tailscale."""
    settings = load_settings(**flags)
    gateway = settings.section(GatewaySettings)
    if not gateway.tailscale:
        return settings
    from roost_server.deploy.tailscale import tailnet_url

    url = tailnet_url()
    return settings if gateway.public_url else load_settings(**flags | {"public_url": url})


def obstacles(gateway: GatewaySettings, url: str) -> list[str]:
    """What would keep a phone from `url` though it looks right, each with its fix. Bad certificate files raise."""
    found = []
    host, port = split_address("listen", gateway.listen)
    name_is_local = is_loopback(urlsplit(url).hostname or "")
    if is_loopback(host) and not name_is_local and not gateway.trusted_proxies and not gateway.tailscale:
        found.append(
            f"roost listens only on {host}, so a phone reaches {url} only through a proxy. If there is one, set "
            f"ROOST_TRUSTED_PROXIES=127.0.0.1; if not, start with `--listen :{port}`."
        )
    if gateway.tls_cert:
        from roost_server.deploy.own_files import read_own_certificate

        certificate = read_own_certificate(gateway, url)
        if certificate.ends_at - time.time() < EXPIRY_WARNING_SECONDS:
            verb = "expired" if certificate.expired else "expires"
            found.append(f"The certificate in {gateway.tls_cert} {verb} on {certificate.last_day}. Replace the file.")
        if certificate.self_signed:
            found.append(
                "The certificate is self-signed, so a phone cannot install the app until it is told to trust it. "
                "`--domain NAME` alone, or `--tailscale`, gets one that phones trust."
            )
    return found
