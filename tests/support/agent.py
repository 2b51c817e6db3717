"""A throwaway ssh-agent."""

import subprocess

from tests.support.programs import program
from tests.support.waiting import wait_until


class Agent:
    """Listens at `socket` and holds `keys`, the paths of unencrypted private keys, in order."""

    def __init__(self, socket, keys):
        self.socket = socket
        command = [program("ssh-agent"), "-D", "-a", socket]
        self._process = subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL)
        add = [program("ssh-add"), "-q", *keys]
        try:
            env = {"SSH_AUTH_SOCK": str(socket)}
            wait_until(lambda: not subprocess.run(add, env=env, capture_output=True).returncode)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with self._process:
            self._process.kill()
