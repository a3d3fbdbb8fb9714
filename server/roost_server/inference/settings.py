"""Where the model is, and who pays for it."""

from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from roost_server.egress.names import parse_host
from roost_server.egress.settings import check_each
from roost_server.inference.shapes import WorkspaceId
from roost_vm.errors import RoostError


class InferenceSettings(msgspec.Struct, frozen=True):
    anthropic_api_key: str | None = None
    """The model key that users share; also read from `ANTHROPIC_API_KEY`. Without it, an admin sets one in the app."""
    anthropic_workspace_id: WorkspaceId = ""
    """The workspace for `anthropic_api_key`, if that key belongs to none; also read from `ANTHROPIC_WORKSPACE_ID`."""
    inference_url: str = "https://api.anthropic.com"
    """Where model requests go. In machines the API keeps its usual name."""
    inference_extra_fields: list[str] = []
    """Fields of a model request to pass on a shared key, beyond those that roost knows to be safe."""
    own_model_keys: bool | None = None
    """Users may have model keys and providers of their own. By default yes, but no key that avoids shared limits."""
    budget_tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """Tokens a month for each user on shared keys. An admin can lower it in the app. Unlimited by default."""

    def __post_init__(self) -> None:
        check_each("inference_url", [self.inference_url], _parse_inference_url)
        key = (self.anthropic_api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("ANTHROPIC_API_KEY has a character that no key has. Copy it again.")


def _parse_inference_url(text: str) -> None:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or url.port == 0 or url.query or url.fragment or url.username:
        raise RoostError("write it like https://api.anthropic.com, with no login or query.")
    if url.path.rstrip("/").endswith(("/v1", "/v1/messages")):
        raise RoostError("leave out /v1, which each request's own path begins with.")
    parse_host(url.hostname or "")
