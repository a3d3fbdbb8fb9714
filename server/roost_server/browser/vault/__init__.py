"""Secrets for sites: the user stores them, and an agent can have them typed but not read them."""
