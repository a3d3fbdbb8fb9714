"""Copies of the files in a conversation's folder, which a rewind goes back to. All of it blocks."""
