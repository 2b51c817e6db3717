"""The command line. A run loads only the module of its own command."""
