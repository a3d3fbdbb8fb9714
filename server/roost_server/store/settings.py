"""Where state is kept."""

import msgspec


class StoreSettings(msgspec.Struct, frozen=True):
    database_url: str | None = None
    """A PostgreSQL URL. Without one, SQLite in the state folder."""
