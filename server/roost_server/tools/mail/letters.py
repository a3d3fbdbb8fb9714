"""A mail as roost reads it."""

import msgspec


class Letter(msgspec.Struct):
    sender: str
    """The bare address in `From`, in lower case."""
    subject: str
    text: str
    """The plain part, or else the HTML part as text."""
    received_at: float
