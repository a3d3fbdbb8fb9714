"""Writing a backup of a server, and restoring one."""
