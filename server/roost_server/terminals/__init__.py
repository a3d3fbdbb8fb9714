"""Terminals as the gateway sees them: viewers, share links and last screens. The terminals live in the guest."""
