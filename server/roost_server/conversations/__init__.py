"""Conversations: their logs, turns, approvals and rules, which share transactions."""
