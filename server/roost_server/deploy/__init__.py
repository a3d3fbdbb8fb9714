"""How the server meets the world: HTTPS for phones, and a systemd unit that outlives a login."""
