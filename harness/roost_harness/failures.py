"""What a failed model request means for the user, and whether and when to try it again."""

import math
import re
from collections.abc import Mapping

from roost_harness.contract import ModelError
from roost_harness.text import headline

ATTEMPTS = 6
MAX_PAUSE_SECONDS = 60
MAX_DETAIL_CHARS = 600

_TOO_LONG = re.compile(r"prompt is too long|context (window|size|length|limit)", re.IGNORECASE)
_BAD_HISTORY = re.compile(r"image|signature|bound to a different conversation", re.IGNORECASE)
_NO_PICTURES = re.compile(r"image input|not a multimodal|support (images|vision)", re.IGNORECASE)
_STATUS_OF_EVENT = {"invalid_request_error": 400, "rate_limit_error": 429, "overloaded_error": 529}
_CAUSE_OF_STATUS = {401: "key_refused", 404: "unknown_model"}
_OWN_CAUSES = ("budget_spent", "no_model_key", "no_provider")


def explain(status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """`status` is 200 for an error event in mid-stream."""
    kind, detail = _details(body)
    if status == 200:
        status = 400 if _TOO_LONG.search(detail) else _STATUS_OF_EVENT.get(kind, 500)
    retry = headers.get("x-should-retry") != "false" and (status in (408, 409, 429) or status >= 500)
    if status == 413 or (status == 400 and _TOO_LONG.search(detail)):
        error = ModelError(f"The conversation is too large for the model ({detail}). Start a new one.", "compact")
    elif "x-roost-error" in headers:
        # The egress proxy's own refusals are already sentences for the user.
        error = ModelError(detail, "retry" if retry else "none")
    elif (status == 400 and _BAD_HISTORY.search(detail)) or _NO_PICTURES.search(detail):
        error = ModelError(f"The model's API refused part of the conversation ({detail}).", "compact")
    else:
        error = ModelError(
            _sentence(status, detail), "retry" if retry else "none", _seconds(headers.get("retry-after"))
        )
    if (own := headers.get("x-roost-error")) in _OWN_CAUSES:
        error.code = own
    elif status < 500 and not retry:
        error.code = "request_refused" if own else _CAUSE_OF_STATUS.get(status, "request_refused")
    return error


def pause_before(attempt: int, error: ModelError, base_seconds: float, jitter: float) -> float:
    """Seconds to wait after failure number `attempt`, given `jitter` from 0 to 1. Raises when it is time to give up."""
    if error.remedy != "retry":
        raise error
    if attempt >= ATTEMPTS:
        raise ModelError(f"{error} It was tried {ATTEMPTS} times; send a message to go on.")
    asked = error.retry_after_seconds or 0
    if asked > MAX_PAUSE_SECONDS:
        raise ModelError(f"{error} It asks for a pause of {asked:,.0f} s; send a message after that to go on.")
    return min(MAX_PAUSE_SECONDS, max(asked, base_seconds * 2.0 ** (attempt - 1) * (1 + jitter / 4)))


def _details(body: object) -> tuple[str, str]:
    error = body.get("error") if isinstance(body, dict) else None
    if error and isinstance(error, str):
        return "", headline(error, MAX_DETAIL_CHARS)
    if isinstance(error, dict) and error.get("message"):
        return str(error.get("type")), headline(str(error.get("message")), MAX_DETAIL_CHARS)
    return str(error.get("type")) if isinstance(error, dict) else "", headline(
        str(body or "no reason given"), MAX_DETAIL_CHARS
    )


def _sentence(status: int, detail: str) -> str:
    if status in (400, 404) and "workspace" in detail and "limit" not in detail:
        return (
            f"The model's API wants the key's workspace ({detail}). Add the key again with the id of its workspace in "
            "Settings, under Model key, or ask an admin."
        )
    match status:
        case 401:
            return (
                f"The model's API refused the key ({detail}). Replace it in Settings, under Model key or Providers, "
                "or ask an admin."
            )
        case 404:
            return (
                f"The model's API does not know this model ({detail}). Choose another in this conversation's details, "
                "and for new ones in Settings, under Agent."
            )
        case 429:
            return f"The model's rate limit was reached ({detail})."
        case 529:
            return f"The model is overloaded ({detail})."
    verb = "failed" if status >= 500 else "refused the request"
    return f"The model's API {verb} with status {status} ({detail})."


def _seconds(header: str | None) -> float | None:
    try:
        seconds = float(header or "")
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None
