"""SSH in the daemon's own process, which is quicker and can open more channels on one login."""

from collections.abc import Sequence

from farhand.daemon.pipes import Pipe
from farhand.daemon.transports.ssh import choice
from farhand.daemon.transports.ssh.base import SshTransport, remote_command
from farhand.daemon.transports.transport import LoginAttempt


class AsyncsshTransport(SshTransport):
    name, reason, last_phase = "asyncssh", "all its settings map exactly", "worker"

    async def _log_in(self, argv: Sequence[str], login: LoginAttempt, agent: str | None) -> Pipe:
        settings = await choice.login_settings(self._resolved, login.env, agent)
        login.passed("known_hosts")
        # asyncssh is slow to import, and a daemon's first call may not need it.
        from farhand.daemon.transports.ssh import asyncssh_client

        connection = await asyncssh_client.connect(settings, self._tasks)
        login.passed("login")
        login.logged_in()
        try:
            pipe = await connection.run(remote_command(argv))
        except BaseException:
            connection.close()
            raise
        pipe.on_end.append(connection.close)
        pipe.open_sibling = lambda argv: connection.run(remote_command(argv))
        return pipe
