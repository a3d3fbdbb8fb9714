"""How certificates are obtained for `domain`."""

from pathlib import Path

import msgspec

from roost_server.http.settings import split_address


class AcmeSettings(msgspec.Struct, frozen=True):
    acme_directory: str = "https://acme-v02.api.letsencrypt.org/directory"
    """The certificate authority. Using `domain` accepts its terms."""
    acme_email: str | None = None
    """An address to register with the authority."""
    acme_ca: Path | None = None
    """A PEM file by which to trust a private authority's directory."""
    acme_listen: str | None = None
    """HOST:PORT that answers the authority and redirects to HTTPS. By default, port 80 of `listen`'s address."""

    def __post_init__(self) -> None:
        if self.acme_listen:
            split_address("acme_listen", self.acme_listen)
        if not self.acme_directory.startswith("https://"):
            raise ValueError(f"The setting acme_directory must be an https:// URL, not {self.acme_directory!r}.")

    def address(self, gateway_host: str) -> tuple[str, int]:
        return split_address("acme_listen", self.acme_listen) if self.acme_listen else (gateway_host, 80)
