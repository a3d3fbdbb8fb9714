"""A lease on a user's browser: its profile, its tabs and pages, and the user's view of it."""
