"""Running the agent: dispatching turns, where the loop runs, schedules and the webhook."""
