"""How this server names itself to push services."""

import msgspec

from roost_server.push.contact import contact_problem


class PushSettings(msgspec.Struct, frozen=True):
    push_contact: str | None = None
    """A `mailto:` or `https:` address at which push services can reach you. By default `public_url`, if it will do."""

    def __post_init__(self) -> None:
        if self.contact and (problem := contact_problem(self.contact)):
            raise ValueError(f"The setting push_contact must be like mailto:you@example.com: {problem}.")

    @property
    def contact(self) -> str:
        """A bare mail address will do, and so will the space after `mailto:` that Apple refuses."""
        text = (self.push_contact or "").strip()
        if "@" in text and not text.startswith("https:"):
            return "mailto:" + text.removeprefix("mailto:").strip(" <>")
        return text
