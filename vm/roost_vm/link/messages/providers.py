"""How a machine names the providers of models. Their real addresses and keys stay on the host."""

from typing import Literal, TypeAlias

Api: TypeAlias = Literal["anthropic", "openai", "openai-responses", "gemini"]
"""A wire format: Anthropic Messages, OpenAI Chat Completions, OpenAI Responses, or Gemini's, for Gemini CLI alone."""

BUILT_IN = "anthropic"
"""The provider at `inference_url`, which takes the model key. It answers at Anthropic's own name too."""
TOKEN_VARIABLE = "ROOST_MODEL_TOKEN"
"""Holds the machine's token, also where `ANTHROPIC_API_KEY` would override a sign-in and so is not set."""
_DOMAIN = ".provider.roost.internal"


def provider_host(name: str) -> str:
    """It exists only in machines. A request's path there begins with `/v1/`, or in Gemini's format with `/v1beta/`."""
    return name + _DOMAIN


def provider_at(host: str) -> str | None:
    return host.removesuffix(_DOMAIN) if host.endswith(_DOMAIN) else None
