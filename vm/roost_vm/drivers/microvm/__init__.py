"""What the `firecracker` and `qemu` drivers share: all but the way their VMM is started and spoken to."""
