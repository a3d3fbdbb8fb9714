"""Who may read the metrics."""

import msgspec


class MetricsSettings(msgspec.Struct, frozen=True):
    metrics_token: str | None = None
    """A bearer token that reads `/metrics` and nothing else. An admin's token works too."""
