"""Single sign-on."""

import msgspec


class SignOnSettings(msgspec.Struct, frozen=True):
    oidc_issuer: str | None = None
    """The URL of an OpenID Connect issuer, which turns single sign-on on."""
    oidc_client_id: str | None = None
    """roost's client id at the issuer."""
    oidc_client_secret: str | None = None
    """Its secret, unless it is a public client."""
    oidc_allow: list[str] = []
    """Who may sign in: verified addresses, `@domain` for a whole domain, or `*` for everyone the issuer knows."""

    def __post_init__(self) -> None:
        if self.oidc_issuer and not (self.oidc_client_id and self.oidc_allow):
            raise ValueError(
                "The setting oidc_issuer also needs oidc_client_id, and oidc_allow to say who may sign in."
            )
