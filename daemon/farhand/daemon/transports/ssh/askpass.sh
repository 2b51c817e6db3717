#!/bin/sh
# SSH_ASKPASS takes no arguments. This is part of the package, so a full disk cannot stop a login.
exec "$FARHAND_PYTHON" -P -m farhand.daemon.transports.ssh.askpass "$@"
