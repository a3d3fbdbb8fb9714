"""The `sandbox` driver: the guest as PID 1 under bubblewrap, on the host's kernel."""
