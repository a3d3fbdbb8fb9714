"""What each service on the link sends and receives, a module per service."""
