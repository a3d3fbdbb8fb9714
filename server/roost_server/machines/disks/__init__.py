"""A machine's disk at rest: checkpoints, resets and moves."""
