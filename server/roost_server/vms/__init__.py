"""Joins the VM drivers and their images to the server's settings."""
