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

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.failures import translate
from farhand.worker.contract import framing
from farhand.worker.contract.heap import keep_buffers_on_the_heap
from farhand.worker.policy.guard import Guard
from farhand.worker.system.machine import Machine
from farhand.worker.system.threads import POOL, Readers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from farhand.worker.calls.call import Fields
    from farhand.worker.system.primitives import System
    from farhand.worker.system.threads import Job

_TOOLS = {
    "bash": "tools.bash",
    "read": "tools.read",
    "stat": "tools.read",
    "watch": "tools.watch",
    "write": "tools.write",
    "edit": "tools.write",
    "mkdir": "tools.moving",
    "remove": "tools.moving",
    "rename": "tools.moving",
    "settle": "commit.recovery",
    "forget": "commit.recovery",
    "find": "tools.find",
    "grep": "tools.grep",
    "ls": "tools.ls",
    "ping": "tools.host",
    "describe": "tools.host",
    "judge": "tools.host",
    "seal_check": "policy.seals",
    "manifest": "policy.seals",
    **dict.fromkeys(("scan", "fetch", "pour", "digests"), "tools.source"),
    **dict.fromkeys(
        ("stage", "put", "survey", "write_many", "stamp_directories"), "tools.destination"
    ),
    **dict.fromkeys(("job_start", "job_list", "job_logs"), "tools.job"),
    **dict.fromkeys(("job_wait", "job_kill", "job_remove"), "tools.job"),
}
_READ_BYTES = 1 << 20
_SETTLE_SECONDS = 60
_ALIVE_SECONDS = 2
# The daemon pings often. This much silence means that it has gone without a word.
_LEASE_SECONDS = 1800
_TIDY_SECONDS = 600


class _Server:
    def __init__(self, machine: Machine, source: int, output: int) -> None:
        self._ended = threading.Event()
        self._source = source
        self._arrivals = memoryview(bytearray(_READ_BYTES))  # a new one each time fragments memory
        self._decoder = framing.Decoder()
        self._machine = machine
        self._output = output
        self._output_lock = threading.Lock()
        self._calls: dict[int, Call] = {}
        self._guards = {0: Guard()}
        self._tools: dict[str, Callable[..., Fields]] = {}
        self._threads = POOL
        self._readers = Readers(source, self._threads, self._read)
        self._heard = self._spoken_for = time.monotonic()

    def send(self, kind: int, call_id: int, fields: Fields) -> int:
        frame = memoryview(framing.encode(kind, call_id, fields))
        size = len(frame)
        # A dead link shows as the end of the input, which is where it is dealt with.
        with self._output_lock, suppress(ConnectionError):
            while frame:
                frame = frame[os.write(self._output, frame) :]
        return size

    def listen(self) -> None:
        """Returns when the link ends."""
        self._readers.ensure_spare()
        self._ended.wait()

    def _read(self) -> Job | None:
        """Take in what has arrived. The last call among it is left to this thread."""
        try:
            data = bytes(self._arrivals[: os.readv(self._source, [self._arrivals])])
            if not data:
                raise EOFError
            frames = self._decoder.feed(data)
            self._note_life(bool(frames))
            job = None
            for index, (kind, call_id, fields, _) in enumerate(frames, 1):
                if kind == framing.CALL:
                    job = self._start(call_id, fields, here=index == len(frames))
                elif kind == framing.NOTICE:
                    self._notice(fields)
                elif (call := self._calls.get(call_id)) is not None:
                    _steer(call, kind, fields)
            return job
        except BaseException:
            self._ended.set()
            raise SystemExit from None  # ends this thread, which keeps the turn

    def _note_life(self, whole_frames: bool) -> None:
        self._heard = time.monotonic()
        if whole_frames:
            self._spoken_for = self._heard
        elif self._heard - self._spoken_for > _ALIVE_SECONDS:
            # The daemon's pings are stuck behind one long frame on a slow link.
            self._spoken_for = self._heard
            self._threads.run(self._say_alive)

    def _start(self, call_id: int, fields: Fields, *, here: bool) -> Job | None:
        call = self._calls[call_id] = Call(
            self._machine,
            self._guards[fields["guard"]],
            partial(self.send, framing.DATA, call_id),
            partial(self._acknowledge, call_id),
            **fields["context"],
        )
        if self._ended.is_set():
            call.cancel()
        job = partial(self._run, call_id, call, fields["tool"], fields["params"])
        try:
            if here:
                self._readers.ensure_spare()
                return job
            self._threads.run(job)
        except RuntimeError:
            del self._calls[call_id]
            error = FarhandError("busy", "the host allows no more threads; try again later")
            self.send(framing.ERROR, call_id, error.to_wire())
        return None

    def _say_alive(self) -> None:
        self.send(framing.ALIVE, 0, {})

    def _acknowledge(self, call_id: int, size: int) -> None:
        self.send(framing.USED, call_id, {"size": size})

    def _run(self, call_id: int, call: Call, tool: str, params: Fields) -> None:
        try:
            try:
                if tool not in self._tools:
                    module = import_module(f"farhand.worker.{_TOOLS[tool]}")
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
        from farhand.worker.system.environment import learn_environment

        learn_environment(self._machine, login=login_env)
        time.sleep(1)  # the first calls come first
        from .expiry import tidy

        while time.monotonic() - self._heard < _LEASE_SECONDS:
            with suppress(OSError):
                tidy(self._machine)
            time.sleep(_TIDY_SECONDS)
        self.stop()

    def stop(self) -> NoReturn:
        """Cancel every call, which kills commands, and let mutations reach their end."""
        self._ended.set()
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
    keep_buffers_on_the_heap()
    sys.setswitchinterval(0.001)  # a busy search must not hold up a small read

    machine = Machine(system)
    machine.open_state()
    if machine.state and len(system.entries(f"{machine.state}/notes")) > 1:
        from farhand.worker.commit.recovery import sweep

        sweep(machine)

    server = _Server(machine, source, output)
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
        server.listen()
    finally:
        server.stop()
