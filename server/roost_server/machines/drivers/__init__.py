"""The drivers on offer, made from the settings."""
