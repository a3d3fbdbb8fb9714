"""Chromium itself: starting it, confining it, and its only way out."""
