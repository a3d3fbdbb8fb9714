"""Running a command in a machine, for the server and for clients."""
