"""The database, its migrations, and encryption at rest."""
