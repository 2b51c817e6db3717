"""Having asyncssh agree on the very key exchange that ssh would, or on none.

The first exchange in the client's list that the server has is the one used. To leave out those that
asyncssh lacks would silently settle for a later, weaker one. So asyncssh offers ssh's whole list,
and if one of those is chosen it hangs up, before any attempt to authenticate.
"""

import hashlib
from typing import Any, NoReturn, cast

import asyncssh
from asyncssh.kex import get_kex_algs, register_kex_alg

# In a group exchange, asyncssh asks for a smaller group than ssh does.
_handled = {name for name in get_kex_algs() if b"group-exchange" not in name}


class LeftToSsh(asyncssh.KeyExchangeFailed):
    pass


def _hang_up(name: bytes, *_: object) -> NoReturn:
    raise LeftToSsh(f"the key exchange is {name.decode()}, which needs ssh")


def offer_as_ssh_does(names: list[str]) -> list[str]:
    """The value for asyncssh's `kex_algs`, given ssh's KexAlgorithms."""
    for name in {name.encode() for name in names} - _handled:
        register_kex_alg(name, cast(Any, _hang_up), hashlib.sha256, (), default=False)
        _handled.add(name)
    return names
