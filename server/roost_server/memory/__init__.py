"""The host's side of memory: saving it, summarising timelines, observations, and the app's routes."""
