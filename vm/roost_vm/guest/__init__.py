"""What runs inside a machine and answers the host."""
