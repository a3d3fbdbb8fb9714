"""The way out of a machine: policy, credentials, metering and the log."""
