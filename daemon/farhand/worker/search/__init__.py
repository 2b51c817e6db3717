"""find, grep and ls.

`walker` decides which paths count and in what order, and `regex_parser` what a pattern means. rg
only makes grep faster: the files that it lists pass through the same walker, and wherever it fails
or might disagree, the Python code takes over.
"""
