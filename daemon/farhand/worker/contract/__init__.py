"""What the daemon and a worker agree on. The daemon imports nothing else of the worker.

`messages`, `parts` and the three modules of operations hold the shapes, which mypy checks on both
sides. What the daemon sends is a msgspec `Struct`, and the worker reads it by attribute. What a
worker sends is a `TypedDict`, and the daemon validates it on arrival. Those modules are not sent to
hosts; the others are.
"""
