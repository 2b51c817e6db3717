"""What files were before farhand changed them, kept on their host for `diff` and `undo`.

All of this needs Python on the host, so it uses `os` directly.
"""
