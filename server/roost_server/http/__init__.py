"""Serving HTTP: routes and their guard, the feed, tickets and the app. It knows no accounts."""
