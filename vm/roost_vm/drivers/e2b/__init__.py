"""The `e2b` driver: each machine is a sandbox rented from E2B. It needs roost's `e2b` extra."""
