"""The operator's settings for the agent."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost_harness.models import DEFAULT_MODEL

Positive = Annotated[int, Meta(ge=1)]


class AgentSettings(Struct, frozen=True):
    model: str = DEFAULT_MODEL
    """The model of new conversations, for users who have not chosen one."""
    agent_placement: Literal["guest", "host"] = "guest"
    """Where the agent loop runs, for users who have not chosen."""
    agent_max_steps: Positive = 200
    """The most model requests in one turn. Users can only lower it."""
    agent_max_tokens: Positive = 5_000_000
    """The most tokens that one turn may spend. Users can only lower it."""
    agent_reply_tokens: Positive = 32_000
    """The longest reply to ask of the model."""
    agent_compact_tokens: Positive = 150_000
    """The size of a conversation at which it is replaced by a summary. A model that holds less gets one sooner."""
    agent_thinking: bool = True
    """Whether Claude models think before they answer."""
    agent_retry_seconds: Annotated[float, Meta(ge=0)] = 2
    """The pause after a model request first fails. It doubles at each further failure."""
    agent_silent_seconds: Positive = 600
    """How long an agent that a user brings may report nothing before its turn fails. Six times that in a tool call."""
    agent_log_mib: Positive = 1024
    """How much of the database one user's conversations may fill."""
