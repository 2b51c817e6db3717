"""The daemon's half of a safe write: locks, the journal, fences, and what clients have read."""
