"""The code that does the work on a host.

The daemon sends these modules to each host, which runs them from memory. They therefore use only
the standard library of Python 3.8 and `farhand.protocol.errors`. The shapes of requests and results
need more than that, so they are imported for the type checker alone.

Tools touch the host only through `system.primitives.System`, which lets the same code serve a host
that has nothing but `sh`.
"""
