"""One attempt to log in to a host, shared by every call that is waiting for it."""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import trio

from farhand.daemon import logs
from farhand.daemon.hosts.link import Link
from farhand.daemon.pipes import Wakeup
from farhand.daemon.transports.ssh.prompts import is_host_key_question, is_secret
from farhand.protocol.errors import FarhandError

# Takes the host, the question, and whether its answer is secret (None if it wants no answer).
Ask = Callable[[str, str, bool | None], Awaitable[str | None]]
CONNECT_SECONDS = 10.0
_LOGINS_STARTING, _STARTING_SECONDS = 20, 1
_APPROVAL_SECONDS = 60  # to touch a security key, or to accept a push to a phone
_START_UP_SECONDS = 120


@dataclass(frozen=True, eq=False)
class LoginContext:
    """What a login takes from the client that it is made for."""

    identity: str
    env: Mapping[str, str]
    ssh_config: str | None
    connect_timeout: float | None
    ask: Ask | None = None
    tell: Callable[[str, str], Awaitable[object]] | None = None  # shows a host's news to a person


def auth_required(host: str, what: str, *flags: str) -> FarhandError:
    command = " ".join(["farhand login", host, *flags])
    return FarhandError("auth_required", f"{what}; run `{command}` in a terminal", command=command)


class Gate:
    """Staggers a crowd of logins, which would otherwise use up their time competing for the CPU."""

    def __init__(self, tasks: trio.Nursery) -> None:
        self._tasks = tasks
        self._places = trio.Semaphore(_LOGINS_STARTING)

    async def enter(self, ended: trio.Event) -> None:
        await self._places.acquire()
        self._tasks.start_soon(self._leave, ended)

    async def _leave(self, ended: trio.Event) -> None:
        with trio.move_on_after(_STARTING_SECONDS):  # a dead host must not keep its place
            await ended.wait()
        self._places.release()


class Login:
    def __init__(
        self,
        host: str,
        env: Mapping[str, str],
        seconds: float,
        *,
        dead_after: float,
        reconnecting: bool,
    ) -> None:
        self.host = host
        self.env = env
        self.dead_after = dead_after
        self.reconnecting = reconnecting
        self.prompted = False
        self.skipped_key = False  # one that wanted a passphrase when nobody could give it
        self.phases: list[tuple[str, float]] = []  # how long each step took
        self.waiting: str | None = None  # why an entry has not been let in yet
        self._if_silent = ""
        self._seconds = seconds
        self._scope = trio.CancelScope()
        self._phase_start = trio.current_time()
        self._contexts: list[LoginContext] = []
        self._question: str | None = None
        self._outcome: Link | FarhandError | None = None
        self._news = Wakeup()
        self._ended = trio.Event()

    @property
    def joinable(self) -> bool:
        return self._outcome is None and not self._scope.cancel_called

    def passed(self, phase: str) -> None:
        self.phases.append((phase, trio.current_time() - self._phase_start))
        self._phase_start = trio.current_time()
        self.progressed()

    def progressed(self) -> None:
        """The time limit is for each of its few steps, so that a slow link is not cut off."""
        self._scope.deadline = max(self._scope.deadline, trio.current_time() + self._seconds)

    async def run(self, connect: Callable[["Login"], Awaitable[Link]], gate: Gate) -> None:
        try:
            with self._scope:
                await gate.enter(self._ended)
                self._phase_start = trio.current_time()
                self._scope.deadline = self._phase_start + self._seconds
                self._finish(await connect(self))
        except FarhandError as error:
            self._finish(error)
        except Exception as error:  # it would end the daemon, and with it every other host
            self._finish(FarhandError("internal", f"a fault in farhand: {logs.where(error)}"))
        finally:
            reason = f"no connection within {self._seconds:g} s (see FARHAND_CONNECT_TIMEOUT)"
            reason = "; ".join(filter(None, [reason, self.waiting, self._if_silent]))
            self._finish(FarhandError("unreachable", reason))

    def logged_in(self) -> None:
        """The host has let us in. What remains is its start-up files, for which ssh would wait."""
        self._seconds = max(self._seconds, _START_UP_SECONDS)
        self._scope.deadline = trio.current_time() + self._seconds

    def joined_queue(self) -> None:
        """A queue may take any time, so it stops the clock."""
        self._scope.deadline = math.inf

    def was_let_in(self, seconds: float, if_silent: str) -> None:
        """What is left of an entry has a time limit, even if its queue had none."""
        self.waiting, self._if_silent = None, if_silent
        if self._seconds == math.inf:
            self._seconds = seconds
        self._scope.deadline = trio.current_time() + self._seconds

    def waits(self, why: str) -> None:
        """Tell the callers why an entry keeps them waiting."""
        self.waiting = f"waiting to enter: {why[:300]}"
        self._news.ring()

    def _finish(self, outcome: Link | FarhandError) -> None:
        if self._outcome is None:
            self._outcome = outcome
            self._ended.set()
            self._news.ring()

    def give_up(self, error: FarhandError) -> None:
        self._finish(error)
        self._scope.cancel()

    async def join(self, context: LoginContext) -> Link:
        """Wait for the outcome. The attempt ends when the last caller stops waiting."""
        self._contexts.append(context)
        told = None
        try:
            while self._outcome is None:
                if self._question is not None and context.ask is None:
                    raise self._cannot_ask(self._question)
                if context.tell and self.waiting and self.waiting != told:
                    await context.tell(self.host, told := self.waiting)
                else:
                    await self._news.wait()
        finally:
            self._contexts.remove(context)
            if not self._contexts and self._outcome is None:
                self._scope.cancel()
        if isinstance(self._outcome, FarhandError):
            # Each caller gets a copy, since it will add details to it.
            raise self._outcome.from_wire(self._outcome.to_wire())
        return self._outcome

    def _cannot_ask(self, question: str) -> FarhandError:
        if is_host_key_question(question):
            return auth_required(self.host, "its host key is not known yet")
        return auth_required(self.host, f"the login asks {question.strip()[-200:]!r}")

    async def answer(self, question: str, style: str, preamble: str) -> str | None:
        """`preamble` is what ssh has printed since its last question, such as a banner."""
        askers = [context.ask for context in self._contexts if context.ask]
        text = f"{preamble}\n{question}" if preamble else question
        if style == "none":  # such as "touch your security key"
            self.prompted = True
            self._await_approval()
            return await askers[0](self.host, text, None) if askers else None
        if not askers and question.startswith("Enter passphrase"):
            self.skipped_key = True
            return None  # ssh goes on to its next key
        self._question, self._scope.deadline = question, math.inf
        self._news.ring()
        answer = await self._ask_in_turn(text, secret=is_secret(question, style))
        if answer is None:
            # To decline would have ssh try an empty password, which counts towards a lock-out.
            self.give_up(self._cannot_ask(question))
            await trio.sleep(1)
            return None
        self.prompted = self.prompted or is_secret(question, style)
        self._question = None
        self._await_approval()
        return answer

    @contextmanager
    def held_by(self, question: str) -> Iterator[None]:
        """Stop the clock while a jump host's question waits in another host's login."""
        self._question, self._scope.deadline = question, math.inf
        self._news.ring()
        yield
        self._question = None
        self._await_approval()

    async def _ask_in_turn(self, text: str, *, secret: bool) -> str | None:
        """One person's Ctrl-C passes the question to the next, if another is waiting."""
        asked: set[LoginContext] = set()
        while context := next((each for each in self._contexts if each not in asked), None):
            asked.add(context)
            if context.ask and (answer := await context.ask(self.host, text, secret)) is not None:
                return answer
        return None

    def _await_approval(self) -> None:
        self._seconds = max(self._seconds, _APPROVAL_SECONDS)
        self._scope.deadline = trio.current_time() + self._seconds
