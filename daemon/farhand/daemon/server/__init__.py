"""The socket, its clients and their requests."""
