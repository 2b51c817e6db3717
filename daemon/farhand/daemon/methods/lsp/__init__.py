"""A language server on a host, as an editor on this machine sees it."""
