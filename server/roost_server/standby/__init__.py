"""Keeping one gateway in charge of a PostgreSQL database, while others stand by."""
