"""The kernel, initramfs and disks that VMs boot from."""
