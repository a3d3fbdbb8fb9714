"""The way to the model: its provider, the keys, screening, metering and budgets."""
