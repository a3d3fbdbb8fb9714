"""Machines: the link, the guest, the drivers and the image."""
