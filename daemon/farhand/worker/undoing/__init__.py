"""`diff` and `undo`: select what differs from an earlier time, then show it or take it back."""
