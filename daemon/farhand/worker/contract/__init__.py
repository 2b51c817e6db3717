"""What the daemon and a worker agree on. The daemon imports nothing else of the worker."""
