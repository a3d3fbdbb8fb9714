"""Services: the programs that a machine keeps running."""
