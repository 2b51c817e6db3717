"""Commands that have a terminal.

`process` is a terminal that lasts for one call. A job's terminal is owned by a `holder`, a process
of its own that `launch` starts and a `connection` speaks to.
"""

from farhand.protocol.errors import FarhandError
from farhand.worker.system.primitives import System


def require_python(system: System) -> None:
    if not system.native:
        raise FarhandError(
            "invalid_request", "a terminal needs Python 3.8 or newer on the host, which has only sh"
        )
