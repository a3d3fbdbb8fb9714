"""What was done in a conversation's fork since it began, and merging that into another machine."""
