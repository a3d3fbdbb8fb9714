"""How a machine names the providers of models. Their real addresses and keys stay on the host."""

from typing import Literal, TypeAlias

Api: TypeAlias = Literal["anthropic", "openai", "openai-responses"]
"""A wire format: Anthropic Messages, OpenAI Chat Completions or OpenAI Responses."""

BUILT_IN = "anthropic"
"""The provider at `inference_url`, which takes the model key. It answers at Anthropic's own name too."""
_DOMAIN = ".provider.roost.internal"


def provider_host(name: str) -> str:
    """It exists only in machines. In every format, a request's path there begins with `/v1/`."""
    return name + _DOMAIN


def provider_at(host: str) -> str | None:
    return host.removesuffix(_DOMAIN) if host.endswith(_DOMAIN) else None
