"""What to ask of each model so that it thinks, or does not. A model refuses the values that are meant for others."""

import re
from typing import Any

MIN_BUDGET_TOKENS = 1024
_TAKES_DISABLED = re.compile(r"claude-(3-|\w+-4|haiku-5-5|(opus|sonnet)-5(?![-.]\d\b))")
_TAKES_BETWEEN_TOOLS = re.compile(r"claude-sonnet-5[-.]5")


def thinking_fields(model: str, wanted: bool | None, reply_tokens: int) -> dict[str, Any]:
    if wanted is None:
        return {}
    if not wanted:
        if _TAKES_BETWEEN_TOOLS.search(model):
            return {"thinking": {"type": "between_tools"}}
        if "claude-" not in model or _TAKES_DISABLED.search(model):
            return {"thinking": {"type": "disabled"}}
        return {"output_config": {"effort": "low"}}  # It always thinks, and this is the least.
    if not model.startswith("claude-"):
        return {}
    if "-4-5" not in model:
        return {"thinking": {"type": "adaptive", "display": "summarized"}}
    budget = reply_tokens // 2
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= MIN_BUDGET_TOKENS else {}
