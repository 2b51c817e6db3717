"""Working out what a patch makes of the files that it names."""
