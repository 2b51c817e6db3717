"""The logic of `read` and `edit`, on bytes alone: nothing here does I/O.

Long work calls a `check` function often, which raises to cancel it, and no single C call is long
enough to starve the worker's other threads. docs/editing.md states the rules.
"""
