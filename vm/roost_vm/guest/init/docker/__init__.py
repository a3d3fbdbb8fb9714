"""Docker in a VM. Its programs are on the system disk, and run among the user's, as their root."""
