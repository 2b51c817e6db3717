"""Starting a coding agent so that it works on one remote project, for `farhand run`."""
