"""The `mail` namespace: IMAP and SMTP."""
