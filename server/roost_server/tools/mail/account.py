"""A user's mail account."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Line = Annotated[str, Meta(max_length=320, pattern=r"^[^\x00-\x1f\x7f]*\Z")]
IMPLICIT_TLS_PORTS = (993, 465)


class Endpoint(Struct, frozen=True, forbid_unknown_fields=True):
    host: Line
    port: Annotated[int, Meta(ge=1, le=65535)]
    security: Literal["tls", "starttls"] | None = None
    """By default `tls` on ports 993 and 465, and `starttls` on others. There is no way to go without."""

    @property
    def starts_in_tls(self) -> bool:
        return self.security == "tls" if self.security else self.port in IMPLICIT_TLS_PORTS


class MailSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    address: Line
    name: Line = ""
    """Shown to recipients beside the address."""
    username: Line = ""
    """By default, the address."""
    imap: Endpoint
    smtp: Endpoint


class MailAccount(MailSettings, frozen=True, kw_only=True):
    password: Line = ""
    """May be left out to keep the stored one, as long as the servers stay the same."""

    @property
    def login(self) -> str:
        return self.username or self.address

    @property
    def plain_login(self) -> bytes:
        """For SASL's PLAIN, which unlike the older ways takes any UTF-8."""
        return f"\0{self.login}\0{self.password}".encode()

    @property
    def settings(self) -> MailSettings:
        return MailSettings(
            address=self.address, name=self.name, username=self.username, imap=self.imap, smtp=self.smtp
        )

    def __repr__(self) -> str:
        return f"MailAccount({self.address!r})"
