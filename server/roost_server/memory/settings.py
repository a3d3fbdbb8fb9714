"""How much memory keeps, and for how long."""

from typing import Annotated

import msgspec


class MemorySettings(msgspec.Struct, frozen=True):
    memory_vault_mib: Annotated[int, msgspec.Meta(ge=1)] = 128
    """The largest bundle, history included, that a user's memory may make."""
    memory_model: str | None = None
    """The model that summarises timelines. By default `model`. A user whose model is another provider's gets that."""
    observation_days: Annotated[int, msgspec.Meta(ge=0)] = 90
    """How long the raw stream of conversation events is kept in the object store. 0 keeps none."""
