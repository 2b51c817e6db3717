"""Lanes for a host behind a jump host.

All of a login passes through one channel of the jump host, whose window therefore caps it. So each
lane is another login to the host, through another channel. None may ask anything of a person.
"""

from collections.abc import Awaitable, Callable, Sequence

import trio

from farhand.daemon.transports.ssh.agents import AgentRelay
from farhand.daemon.transports.ssh.process import SshPipe
from farhand.daemon.transports.transport import Unsuitable

# An agent that wants a click or a touch does not tell ssh so. It only takes longer to answer.
_UNATTENDED_SECONDS = 0.25


class ExtraLogins:
    """`agent` is the relay through which the first login reached its agent, if it had one."""

    def __init__(
        self, run: Callable[[Sequence[str]], Awaitable[SshPipe]], agent: AgentRelay | None
    ) -> None:
        self.barred = False
        self._run = run
        self._agent = agent
        self._turn = trio.Lock()
        self._proof: SshPipe | None = None  # one that succeeded lately

    async def open(self, argv: Sequence[str]) -> SshPipe:
        # One goes ahead of the others, since a server counts each failure against the user.
        async with self._turn:
            if self.barred or (self._agent and self._agent.longest_wait > _UNATTENDED_SECONDS):
                raise Unsuitable("another login would need a person")
            pipe = await self._run(argv)
            if self._proof is None or self._proof.ended:
                try:
                    await pipe.settled.wait()
                finally:
                    if pipe.logged_in:
                        self._proof = pipe
                    else:
                        self.barred = True
                        pipe.close()
            return pipe
