"""Running a server over time: backups, metrics and single sign-on."""
