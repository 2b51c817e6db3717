"""The worker's main loop: it reads frames, and runs each call in a thread.

A host compiles each module that is imported here before it answers its first call, so code that is
seldom needed is imported where it is used.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
import zlib
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from threading import Condition, current_thread, main_thread
from typing import TYPE_CHECKING, Any, NoReturn, cast

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.failures import Unsettled, WrongLocks, translate
from farhand.worker.contract import framing
from farhand.worker.policy.guard import RuleSet
from farhand.worker.system import unfinished
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import HostLost, System
from farhand.worker.system.private import INTENT_LOGS
from farhand.worker.system.threads import POOL

from .private_directory import note_login_users_directories, open_private_directory
from .sender import Sender

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    from farhand.worker.contract import messages

    class Loader(Protocol):
        sources: dict[str, str]
        fetch: Callable[[str], None]


_READ_BYTES = 1 << 20
_SHUTDOWN_SECONDS = 60
_ALIVE_SECONDS = 2
# The daemon pings often. This much silence means that it has gone without a word.
_ABANDONED_SECONDS = 1800
_EXPIRY_SECONDS = 600
_ABANDONED: messages.Ending = {
    "kind": "unsettled",
    "reason": "the call was abandoned",
    "files": [],
    "would_block": [],
}


class _Server:
    def __init__(self, machine: Machine, source: int, output: int, loader: Loader | None) -> None:
        self._machine = machine
        self._source = source
        self._sender = Sender(output)
        self._decoder = framing.Decoder(by_attribute=True)
        self._buffer = memoryview(bytearray(_READ_BYTES))  # a new one each time fragments memory
        self._calls: dict[int, Call] = {}
        self._rule_sets = {0: RuleSet()}
        self._heard_at = self._answered_at = time.monotonic()
        self._stopping = False
        self._code = {} if loader is None else loader.sources
        self._code_news = Condition()

    def send(self, call_id: int, message: messages.FromWorker, compressible: bool = True) -> int:
        frame = framing.encode(call_id, message)
        self._sender.send(call_id, frame, compressible=compressible)
        return len(frame)

    def fetch(self, module: str) -> None:
        """Wait for a module. That of a tool is on its way already, having left with the call."""
        self.send(0, {"kind": "wanted", "module": module})
        reads_itself = current_thread() is main_thread()  # as no other thread reads the link
        with self._code_news:
            while module not in self._code:
                if self._stopping or (reads_itself and not self._read()):
                    raise ImportError(f"the link ended before {module} came")
                if not reads_itself:
                    self._code_news.wait()

    def listen(self) -> None:
        """Returns when the link ends."""
        while self._read():
            pass

    def _read(self) -> bool:
        size, decoder = os.readv(self._source, [self._buffer]), self._decoder
        frames, self._heard_at = decoder.feed(bytes(self._buffer[:size])), time.monotonic()
        if receipt := decoder.take_receipt():
            self._sender.send_now(receipt)
        if pieces := decoder.take_acknowledged():
            self._sender.acknowledge(pieces)
        for call_id, fields, _ in frames:
            self._receive(call_id, cast("messages.ToWorker", fields))
        if frames or receipt or pieces:
            self._answered_at = self._heard_at
        elif self._heard_at - self._answered_at > _ALIVE_SECONDS:
            # The daemon's pings are stuck behind one long piece, on a link that has become slow.
            self._answered_at = self._heard_at
            self.send(0, {"kind": "alive"})
        return bool(size)

    def _receive(self, call_id: int, message: messages.ToWorker) -> None:
        if message.kind == "start":
            self._start(call_id, message)
        elif message.kind == "configure":
            self._configure(message)
        elif message.kind == "code":
            with self._code_news:
                self._code.update(json.loads(zlib.decompress(message.modules)))
                self._code_news.notify_all()
        elif message.kind == "rules":
            self._rule_sets[message.rules_id] = RuleSet(message.rules)
        elif message.kind == "changed":
            from farhand.worker.calls.sweeper import SWEEPER

            SWEEPER.announce(message.reals)
        elif message.kind == "cancel" and message.abandoned:
            self._abandon(call_id)
        elif (call := self._calls.get(call_id)) is not None:
            call.receive(message)

    def _abandon(self, call_id: int) -> None:
        """Stop a call, and spare the link what it has yet to send."""
        sender = self._sender
        with sender.lock:
            unsent = sender.outbox.holds(call_id)
            sender.send_now(sender.outbox.withdraw(call_id))
            if (call := self._calls.get(call_id)) is not None:
                call.abandoned = True
                call.cancel()
            elif unsent:  # its ending was among that
                self.send(call_id, _ABANDONED)

    def _start(self, call_id: int, start: messages.Start) -> None:
        rules = self._rule_sets[start.rules_id]
        send = partial(self.send, call_id, compressible=not start.context.carries_link)
        call = self._calls[call_id] = Call(self._machine, rules, start.context, start.credit, send)
        try:
            POOL.run(partial(self._run, call_id, call, start))
        except RuntimeError:
            error = FarhandError("busy", "the host allows no more threads; try again later")
            self._end(call_id, call, _ending_for(call, error))

    def _run(self, call_id: int, call: Call, start: messages.Start) -> None:
        try:
            if unfinished.names_unless_hung(self._machine):
                from farhand.worker.commit.recovery import conclude_unfinished

                conclude_unfinished(self._machine)
            result = _run_tool(call, start)
            self._end(call_id, call, {"kind": "succeeded", "result": result, **_findings(call)})
        except HostLost:
            os._exit(0)  # an error would claim that the call had no effect, which nobody knows
        except Exception as error:
            self._end(call_id, call, _ending_for(call, error))
        finally:
            self._calls.pop(call_id, None)

    def _end(self, call_id: int, call: Call, ending: messages.Ending) -> None:
        frame = framing.encode(call_id, _ABANDONED if call.abandoned else ending)
        with self._sender.lock:  # so that `_abandon` finds either the call or its ending
            self._sender.send(call_id, frame)
            del self._calls[call_id]

    def _configure(self, settings: messages.Configure) -> None:
        self._machine.home = settings.home
        self._machine.login_directory = settings.login_directory
        self._machine.elevated = settings.elevated
        if settings.round_trip is not None:
            self._sender.outbox.window.measured(settings.round_trip, time.monotonic())
        for home in settings.outer_homes:
            note_login_users_directories(self._machine, home)
        login = self._machine.login
        login.begin(ask_shell=settings.login_env, local=settings.local, owner=settings.owner)
        POOL.run(self._do_chores)

    def _do_chores(self) -> None:
        with suppress(HostLost, ImportError):
            time.sleep(1)  # so that the first calls are not kept waiting
            from .expiry import remove_expired

            while time.monotonic() - self._heard_at < _ABANDONED_SECONDS:
                with suppress(OSError):
                    remove_expired(self._machine)
                time.sleep(_EXPIRY_SECONDS)
        self.stop()

    def stop(self) -> NoReturn:
        """Cancel every call, which kills commands, and let mutations reach their end."""
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        with self._code_news:
            self._stopping = True
            self._code_news.notify_all()
        self._machine.login.end()
        while self._calls and time.monotonic() < deadline:
            for call in list(self._calls.values()):
                call.cancel()
            time.sleep(0.005)
        os._exit(0)


def _run_tool(call: Call, start: messages.Start) -> Any:
    tool = partial(_tool(start.operation), call, start.request)
    if call.system.native:
        return tool()
    from .hurrying import run_hurried

    return run_hurried(call, start.operation, start.request, tool)


@lru_cache(maxsize=None)
def _tool(operation: str) -> Any:
    module = import_module(f"farhand.worker.tools.{operation.partition('_')[0]}")
    return getattr(module, operation)


def _findings(call: Call) -> messages.Findings:
    found: messages.Findings = {"files": call.files, "would_block": sorted(call.guard.would_block)}
    if call.kept or call.not_kept:
        found["kept"], found["not_kept"] = call.kept, call.not_kept
    return found


def _ending_for(call: Call, error: Exception) -> messages.Ending:
    if isinstance(error, WrongLocks):
        return {"kind": "wrong_locks", **_findings(call)}
    if isinstance(error, Unsettled):
        return {"kind": "unsettled", "reason": str(error), **_findings(call)}
    failure, groups = translate(error), call.machine.login.groups
    if groups is not None and isinstance(error, PermissionError):
        groups.explain(failure)
    return {"kind": "failed", "error": failure.to_wire(), **_findings(call)}


def serve(system: System, *, token: str, loader: Loader | None = None) -> NoReturn:
    """Serve on stdin and stdout until the daemon hangs up."""
    # Move the link where no child, and no stray print, can touch it.
    source, output = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir("/")
    framing.keep_buffers_on_the_heap()
    sys.setswitchinterval(0.001)  # a busy search must not hold up a small read

    machine = Machine(system)
    server = _Server(machine, source, output, loader)
    if loader is not None:
        loader.fetch = server.fetch
    os.write(output, f"{token}-ready\n".encode())
    open_private_directory(machine)
    directories = machine.private.find(INTENT_LOGS)
    if logs := {n for path in directories for n, kind in system.entries(path) if kind == "file"}:
        from farhand.worker.commit.recovery import conclude_abandoned

        conclude_abandoned(machine, logs)

    greeting: messages.Greeting = {
        "home": system.home,
        "login_directory": system.login_directory,
        "machine": system.boot_id or system.hostname,
        "epoch": machine.private.epoch,
        "description": system.description,
        "native": system.native,
    }
    server.send(0, {"kind": "succeeded", "result": greeting, "files": [], "would_block": []})
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    try:
        server.listen()
    finally:
        server.stop()
