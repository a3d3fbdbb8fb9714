"""How the server meets the world: HTTPS for phones, and a service that outlives a login."""
