"""Dialling the WebSocket that is to carry a link."""

from websockets.asyncio.client import connect


class Dial(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect is never followed: it would carry a token to an address of the other end's choosing."""
        return exc
