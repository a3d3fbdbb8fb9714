"""The roost server and its command line."""
