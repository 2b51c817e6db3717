"""farhand for programs: a blocking `Client` and an `AsyncClient`.

    from farhand.client import Client

    with Client("web1") as web1:
        print(web1.read("/etc/hostname")["text"])

They are loaded on first use, since the CLI lives in this package too and must start quickly.
"""

from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.asynchronous import AsyncClient
    from farhand.client.blocking import Client
else:

    def __getattr__(name):
        modules = {"Client": "blocking", "AsyncClient": "asynchronous"}
        if name not in modules:
            raise AttributeError(name)
        return getattr(__import__(f"{__name__}.{modules[name]}", fromlist=[name]), name)


__all__ = ["AsyncClient", "Client", "FarhandError"]
