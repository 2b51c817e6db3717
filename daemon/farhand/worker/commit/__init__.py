"""Changing a file so that it ends wholly old or wholly new, whatever fails."""
