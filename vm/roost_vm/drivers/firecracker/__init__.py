"""The `firecracker` driver: microVMs on KVM."""
