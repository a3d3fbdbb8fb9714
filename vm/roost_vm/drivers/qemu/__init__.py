"""The `qemu` driver: the same kernel and disks as under Firecracker, by emulation."""
