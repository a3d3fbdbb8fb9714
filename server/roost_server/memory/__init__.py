"""The host's side of memory: saving vaults, summarising timelines, observations, and the app's routes."""
