"""The host's files and processes."""
