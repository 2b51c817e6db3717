"""The sync method: making a destination hold what a source holds, once or as it changes."""
