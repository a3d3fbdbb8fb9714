"""What may leave for the outside: policies, secrets, dialling, and the egress log."""
