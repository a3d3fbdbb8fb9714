"""Web Push to a user's devices."""
