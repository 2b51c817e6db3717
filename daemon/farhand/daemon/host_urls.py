"""Hosts that are named as `ssh://[user@]name[:port]`."""

import re
from urllib.parse import quote, unquote_plus

SCHEME = "ssh://"
# As in ssh, what follows a semicolon in the user's name is ignored, and no IPv6 address is allowed.
_URL = re.compile(r"ssh://(?:([^@;/]+)(?:;[^@/]*)?@)?([^@:/]+?)\.?(?::([0-9]{0,5}))?/?")
_MAX_PORT = 65535


def split_url(host: str) -> tuple[str, int | None]:
    """`[user@]name` and the port, if there is one. Text that is no such URL is returned whole."""
    if not (parts := _URL.fullmatch(host)):
        return host, None
    user, name, port = parts.groups()
    if port and not 0 < int(port) <= _MAX_PORT:
        return host, None
    return f"{unquote_plus(user)}@{name}" if user else name, int(port) if port else None


def join_url(destination: str, port: int | None) -> str:
    """The reverse of `split_url`, with one spelling for each host."""
    user, at, name = destination.rpartition("@")
    return f"{SCHEME}{quote(user, safe='')}{at}{name}{f':{port}' if port else ''}"


def bare_name(host: str) -> str:
    """The name without a user or a port, which is what a `Host` line in the ssh config matches."""
    return split_url(host)[0].rpartition("@")[2]
