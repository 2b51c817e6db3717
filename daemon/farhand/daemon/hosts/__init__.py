"""Reaching a host's worker: starting it, talking to it, and keeping it."""
