"""ControlMasters, through which more channels open on a login that ssh has made."""

import os
import secrets
import socket
from contextlib import ExitStack, suppress

from farhand.daemon.transports.ssh.config import Resolved
from farhand.daemon.transports.ssh.process import quoted_path

_STAGING_SUFFIX = "." + "x" * 16  # ssh listens under a name this much longer, and then links it


def new_control_path(directory: str) -> str | None:
    """None if ssh could not listen there, as on a full disk, since that would end its login."""
    path = f"{directory}/ssh.{secrets.token_urlsafe(6)}"
    if "${" in path:  # ssh would take it for a variable
        return None
    with suppress(OSError), socket.socket(socket.AF_UNIX) as trial, ExitStack() as stack:
        trial.bind(path + _STAGING_SUFFIX)
        stack.callback(remove_socket, path + _STAGING_SUFFIX)
        os.link(path + _STAGING_SUFFIX, path)
        os.unlink(path)
        return path
    return None


def remove_socket(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def users_master(resolved: Resolved) -> str | None:
    """The socket of the user's own master for this host, if one is listening."""
    path = resolved.get("controlpath")
    if not os.path.exists(path):
        return None
    with socket.socket(socket.AF_UNIX) as trial:
        trial.setblocking(False)
        try:
            trial.connect(path)
        except BlockingIOError:
            pass  # it is only busy
        except OSError:
            return None
    return path


def confirms_each_use(resolved: Resolved) -> bool:
    return resolved.get("controlmaster") in ("ask", "autoask")


def as_master(path: str) -> dict[str, str]:
    # Without ControlPersist it stays the daemon's child, and ends with its last channel.
    return {"controlmaster": "yes", "controlpath": quoted_path(path), "controlpersist": "no"}


def only_through(path: str) -> dict[str, str]:
    """When a master is gone or full, ssh would log in by itself. This makes that fail instead."""
    return {"controlmaster": "no", "controlpath": quoted_path(path), "proxycommand": "false"}
