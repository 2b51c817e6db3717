"""farhand for programs and people: the library, the CLI and the plugins."""
