"""The workspace as it runs inside the machine, as the user."""
