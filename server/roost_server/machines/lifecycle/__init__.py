"""Taking one machine from state to state."""
