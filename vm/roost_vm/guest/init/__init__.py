"""PID 1 of a VM. It runs from the system disk, and keeps the user's programs in namespaces below it."""
