"""Machines on many hosts: Nomad places them, S3 holds their disks, and the database says which copy is current."""
