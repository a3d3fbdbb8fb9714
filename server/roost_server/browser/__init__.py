"""A browser on the host that acts for a user, and the vault whose secrets it types."""
