"""One function for each operation that the daemon can ask for."""
