"""Keeps the user's services running. `guest.services` is something else: the table that answers the link."""
