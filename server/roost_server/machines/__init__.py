"""Each user's machines: starting them, putting them to sleep, and finding them again."""
