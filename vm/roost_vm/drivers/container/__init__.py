"""The `container` driver: the VMs' Debian root on the host's kernel, in a user namespace."""
