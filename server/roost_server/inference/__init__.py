"""The way to the models: their providers, the keys, screening, metering and budgets."""
