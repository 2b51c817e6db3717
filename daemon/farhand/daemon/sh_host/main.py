"""The worker for a host that has only sh. It runs here, with that sh at the end of a socket."""

import socket
import sys

from farhand.daemon.sh_host.system import ShellSystem
from farhand.worker.runtime.server import serve
from farhand.worker.system.primitives import HostLost

if __name__ == "__main__":
    token, descriptor = sys.argv[1:]
    try:
        serve(ShellSystem(socket.socket(fileno=int(descriptor))), token=token)
    except HostLost:
        sys.exit("the connection to its sh was lost")
    except OSError as error:
        sys.exit(f"its sh cannot be used: {error}")
