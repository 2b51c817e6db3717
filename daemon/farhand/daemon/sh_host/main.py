"""The worker for a host that has only sh. It runs here, with that sh at the end of a socket."""

import pkgutil
import socket
import sys
import threading
from importlib import import_module

from farhand.daemon.sh_host.system import ShellSystem
from farhand.worker.runtime.server import serve
from farhand.worker.system.primitives import HostLost

_WORKER = "farhand.worker"


def _import_the_rest() -> None:
    """An upgrade may replace the files on disk, so nothing is left to be imported on first use."""
    for module in pkgutil.walk_packages(sys.modules[_WORKER].__path__, f"{_WORKER}."):
        if not module.name.startswith(f"{_WORKER}.contract."):  # what is needed of it is loaded
            import_module(module.name)


if __name__ == "__main__":
    threading.Thread(target=_import_the_rest, daemon=True).start()
    token, descriptor = sys.argv[1:]
    try:
        serve(ShellSystem(socket.socket(fileno=int(descriptor))), token=token)
    except HostLost:
        sys.exit("the connection to its sh was lost")
    except OSError as error:
        sys.exit(f"its sh cannot be used: {error}")
