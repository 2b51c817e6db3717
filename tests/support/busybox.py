"""The makings of a host that has BusyBox and nothing else on its PATH."""

import subprocess

from tests.support.programs import program


def link_applets(directory):
    """Fill a new directory with every applet, to serve as a whole PATH. Its `sh` is the shell."""
    busybox = program("busybox")
    directory.mkdir(parents=True)
    for applet in {"busybox", *subprocess.check_output([busybox, "--list"], text=True).split()}:
        (directory / applet).symlink_to(busybox)
    return directory
