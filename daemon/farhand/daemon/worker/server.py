"""The worker's main loop: it reads frames, and runs each call in a thread."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue

from farhand.protocol.errors import FarhandError

from . import framing
from .call import Call
from .failures import translate
from .guard import Guard
from .machine import Machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .call import Fields
    from .system import System

_TOOLS = {
    "bash": "bash",
    "read": "reading",
    "stat": "reading",
    "watch": "watching",
    "write": "writing",
    "edit": "writing",
    "mkdir": "moving",
    "remove": "moving",
    "rename": "moving",
    "settle": "recovery",
    "forget": "recovery",
    "find": "search.find",
    "grep": "search.grep",
    "ls": "search.ls",
    "ping": "probing",
    "describe": "probing",
    "judge": "probing",
    "seal_check": "seals",
    "manifest": "seals",
    **dict.fromkeys(("scan", "fetch", "pour", "digests"), "sending"),
    **dict.fromkeys(("stage", "put", "survey", "write_many", "stamp_directories"), "receiving"),
    **dict.fromkeys(("job_start", "job_list", "job_logs"), "jobs"),
    **dict.fromkeys(("job_wait", "job_kill", "job_remove"), "jobs"),
}
_READ_BYTES = 1 << 20
_IDLE_THREAD_SECONDS = 30
_SETTLE_SECONDS = 60
_ALIVE_SECONDS = 2
# The daemon pings often. This much silence means that it has gone without a word.
_LEASE_SECONDS = 1800
_TIDY_SECONDS = 600


class _Threads:
    """Runs each job at once, reusing idle threads: a call never waits for another to end."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []  # one item per idle thread; pop and append are atomic

    def run(self, job: Callable[[], None]) -> None:
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._work, daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_THREAD_SECONDS)()
                self._idle.append(None)
            except Empty:
                with suppress(IndexError):
                    return self._idle.pop()


class _Server:
    def __init__(self, machine: Machine, output: int) -> None:
        self._machine = machine
        self._output = output
        self._output_lock = threading.Lock()
        self._calls: dict[int, Call] = {}
        self._guards = {0: Guard()}
        self._tools: dict[str, Callable[..., Fields]] = {}
        self._threads = _Threads()
        self._heard = time.monotonic()

    def send(self, kind: int, call_id: int, fields: Fields) -> int:
        frame = memoryview(framing.encode(kind, call_id, fields))
        size = len(frame)
        # A dead link shows as the end of the input, which is where it is dealt with.
        with self._output_lock, suppress(ConnectionError):
            while frame:
                frame = frame[os.write(self._output, frame) :]
        return size

    def listen(self, source: int) -> None:
        decoder, spoken_for = framing.Decoder(), self._heard
        while data := os.read(source, _READ_BYTES):
            self._heard = time.monotonic()
            frames = decoder.feed(data)
            if frames:
                spoken_for = self._heard
            elif self._heard - spoken_for > _ALIVE_SECONDS:
                # The daemon's pings are stuck behind one long frame on a slow link.
                spoken_for = self._heard
                self._threads.run(self._say_alive)
            for kind, call_id, fields, _ in frames:
                if kind == framing.CALL:
                    self._start(call_id, fields)
                elif kind == framing.NOTICE:
                    self._notice(fields)
                elif (call := self._calls.get(call_id)) is not None:
                    _steer(call, kind, fields)

    def _start(self, call_id: int, fields: Fields) -> None:
        call = self._calls[call_id] = Call(
            self._machine,
            self._guards[fields["guard"]],
            partial(self.send, framing.DATA, call_id),
            lambda size: self._acknowledge(call_id, size),
            **fields["context"],
        )
        try:
            self._threads.run(partial(self._run, call_id, call, fields["tool"], fields["params"]))
        except RuntimeError:
            del self._calls[call_id]
            error = FarhandError("busy", "the host allows no more threads; try again later")
            self.send(framing.ERROR, call_id, error.to_wire())

    def _say_alive(self) -> None:
        self.send(framing.ALIVE, 0, {})

    def _acknowledge(self, call_id: int, size: int) -> None:
        self.send(framing.USED, call_id, {"size": size})

    def _run(self, call_id: int, call: Call, tool: str, params: Fields) -> None:
        try:
            try:
                if tool not in self._tools:
                    module = import_module(f"{__package__}.{_TOOLS[tool]}")
                    self._tools[tool] = getattr(module, tool)
                result = self._tools[tool](call, **params)
                self.send(framing.RESULT, call_id, call.annotated(result))
            except ConnectionError:
                # The link to a host that has only sh is gone. An error would claim that the call
                # had no effect, which nobody knows.
                os._exit(0)
            except Exception as error:
                self.send(framing.ERROR, call_id, call.annotated(translate(error).to_wire()))
        finally:
            del self._calls[call_id]

    def _notice(self, fields: Fields) -> None:
        machine = self._machine
        if "rules" in fields:
            self._guards[fields["guard"]] = Guard(fields["rules"])
        elif "seal" in fields:
            self._guards[fields["guard"]].seals.verdicts[fields["seal"]] = fields["refusal"]
        elif "changed" in fields:
            for call in list(self._calls.values()):
                call.notify()
        else:
            machine.home = fields["home"]
            machine.login_directory = fields["login_directory"]
            machine.elevated = fields["elevated"]
            if fields["local"]:
                os.umask(0)  # each call brings its caller's
            self._threads.run(partial(self._keep_house, login_env=fields["login_env"]))

    def _keep_house(self, *, login_env: bool) -> None:
        from .environment import learn_environment

        learn_environment(self._machine, login=login_env)
        time.sleep(1)  # the first calls come first
        from .tidying import tidy

        while time.monotonic() - self._heard < _LEASE_SECONDS:
            with suppress(OSError):
                tidy(self._machine)
            time.sleep(_TIDY_SECONDS)
        self.stop()

    def stop(self) -> NoReturn:
        """Cancel every call, which kills commands, and let mutations reach their end."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        for call in list(self._calls.values()):
            call.cancel()
        while self._calls and time.monotonic() < deadline:
            time.sleep(0.005)
        os._exit(0)


def _steer(call: Call, kind: int, fields: Fields) -> None:
    if kind == framing.CANCEL:
        call.cancel()
    elif kind == framing.CREDIT:
        call.grant(fields["size"])
    else:
        call.input.append(fields["data"])
    call.notify()


def _terminate(*_: Any) -> None:
    raise SystemExit


def serve(system: System, *, token: str) -> NoReturn:
    """Serve on stdin and stdout until the daemon hangs up."""
    # Move the link where no child, and no stray print, can touch it.
    source, output = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir("/")
    sys.setswitchinterval(0.001)  # a busy search must not hold up a small read

    machine = Machine(system)
    machine.open_state()
    if machine.state and len(system.entries(f"{machine.state}/notes")) > 1:
        from .recovery import sweep

        sweep(machine)

    server = _Server(machine, output)
    os.write(output, f"{token}-ready\n".encode())
    greeting = {
        "home": system.home,
        "login_directory": system.login_directory,
        "machine": system.machine_id,
        "epoch": machine.current_epoch(),
        "description": system.description,
        "native": system.native,
    }
    server.send(framing.RESULT, 0, greeting)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, _terminate)
    try:
        server.listen(source)
    finally:
        server.stop()
