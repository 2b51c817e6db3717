"""The code that does the work on a host.

The daemon sends these modules to each host, which runs them from memory. They therefore use only
the standard library of Python 3.8 and `farhand.protocol.errors`. Start-up counts towards the first
call, so `typing` is imported for the type checker alone, and each tool is loaded on first use.

Tools touch the host only through `system.System`, which lets the same code serve a host that has
nothing but `sh`.
"""
