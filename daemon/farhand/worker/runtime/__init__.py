"""Loading the worker on a host, and its main loop."""
