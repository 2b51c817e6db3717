"""Loopback ports that parallel tests cannot take from each other."""

import socket


def reserve_port():
    """A socket that holds a free port without listening, so connections to it are refused.

    A server that sets SO_REUSEADDR, as sshd does, can listen there, stop and listen again.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder
