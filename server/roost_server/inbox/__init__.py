"""Conversations, their event logs, approvals and schedules."""
