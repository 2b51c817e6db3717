"""find, grep and ls.

The rules live here, in Python: `tree` says which paths count and in what order, and `dialect` what
a pattern means. fd and rg only make a search faster. What they propose is checked against the same
rules, and wherever they fail or might disagree, the Python code takes over.
"""
