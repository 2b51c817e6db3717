"""The two ways to a remote host: asyncssh, and the system's own ssh."""
