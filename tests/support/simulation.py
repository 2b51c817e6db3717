"""The daemon's core with a scripted host in memory, so that the virtual clock can run it.

Nothing here waits for real I/O. A test starts at time 0, and the link has no latency until the test
gives it some.
"""

import math
import random
import re
from functools import partial
from pathlib import Path

import trio

from farhand.daemon import locations
from farhand.daemon.hosts.host import DirectHost
from farhand.daemon.hosts.login import LoginContext
from farhand.daemon.pipes import Pipe, Wakeup
from farhand.daemon.requests.caller import Caller
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.server.dispatch import perform
from farhand.daemon.settings import HostOptions
from farhand.daemon.transports.transport import Transport
from farhand.protocol import methods
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import framing, messages
from farhand.worker.contract.outbox import Outbox

PASSWORD = "open sesame"
_PACKET_BYTES = 32 << 10
NOISE = random.Random(0).randbytes(_PACKET_BYTES)  # which does not compress
_GREETING = messages.Greeting(
    home="/home/me",
    login_directory="/home/me",
    machine="simulated",
    epoch="first",
    description="a scripted worker",
    native=True,
)


class Call:
    """One call, as the worker sees it. A script takes it and returns its result."""

    def __init__(self, start, send):
        self.operation, self.request = start["operation"], start["request"]
        self.context = start["context"]
        self.arrived = trio.current_time()
        self.sent_bytes = self.input_bytes = 0
        self.scope = trio.CancelScope()
        self.send = send
        self._credit = start["credit"]
        self._credited = Wakeup()
        self._arriving, self._input = trio.open_memory_channel(math.inf)

    def accept(self, message):
        if message["kind"] == "credit":
            self._credit += message["size"]
            self._credited.ring()
        elif message["kind"] == "input":
            self.input_bytes += len(message["data"])
            self._arriving.send_nowait(message["data"])
        elif message["kind"] == "cancel":
            self.scope.cancel()

    async def emit(self, **part):
        while self.sent_bytes >= self._credit:
            await self._credited.wait()
        self.sent_bytes += self.send(messages.Part(kind="part", part=part))

    async def read(self):
        """The next piece of input, which is empty at the end."""
        if data := await self._input.receive():
            self.send(messages.InputUsed(kind="used", size=len(data)))
        return data


def takes(seconds, **result):
    """A script that succeeds after a time."""

    async def script(call):
        await trio.sleep(seconds)
        return result

    return script


async def hangs(call):
    await trio.sleep_forever()


async def streams(call):
    """A script that sends parts for as long as it has credit."""
    while True:
        await call.emit(stdout=NOISE)


async def _serve(server, command, read, write):
    """Be the worker that `command` starts, until its input ends."""
    token = re.search(r"farhand-[0-9a-f]{16}", command)[0]
    decoder, outbox, calls = framing.Decoder(), Outbox(trio.current_time), {}

    def send_pieces():
        while piece := outbox.next_piece():
            encoded = piece.encode()
            outbox.commit(piece, len(encoded))
            write(encoded)

    def send(call_id, message):
        if outbox.passes(call_id, frame := framing.encode(call_id, message)):
            write(frame)
        send_pieces()
        return len(frame)

    def end(call_id, **ending):
        send(call_id, {"files": [], "would_block": [], **ending})

    async def run(call_id, call):
        with call.scope:
            return end(call_id, kind="succeeded", result=await server.scripts[call.operation](call))
        end(call_id, kind="failed", error=FarhandError("cancelled", "it was stopped").to_wire())

    write(f"{token}\n".encode())
    while not (source := await read()).endswith(b"\n"):
        if not source:
            return
    write(f"{token}-ready\n".encode())
    end(0, kind="succeeded", result=_GREETING)
    async with trio.open_nursery() as running:
        while data := await read():
            frames = decoder.feed(data)
            if receipt := decoder.take_receipt():
                write(receipt)
            outbox.acknowledge(decoder.take_acknowledged())
            send_pieces()
            for call_id, message, _ in frames:
                if message["kind"] == "start":
                    calls[call_id] = Call(message, partial(send, call_id))
                    server.calls.append(calls[call_id])
                    running.start_soon(run, call_id, calls[call_id])
                elif call_id:
                    calls[call_id].accept(message)
        running.cancel_scope.cancel()


def sudo(server, *, wants_password, wants_approval=False):
    """A script for `bash` that starts a second worker inside the call, as sudo does."""

    async def script(call):
        if not call.request["input"]:  # it only tests whether sudo asks for anything
            output = {"stdout": "", "stderr": "", "total_lines": 0, "total_bytes": 0}
            saved = {"truncated": False, "full_output_path": None, "full_output_complete": False}
            status = int(wants_password or wants_approval)
            return {**output, **saved, "exit_code": status, "signal": None, "seconds": 0}
        if (wants_password or wants_approval) and "sudo -k -n" in call.request["command"]:
            await call.emit(stderr=b"sudo: a password is required\n")
            return {}
        if wants_password:
            await call.emit(stderr=b"[sudo] password for me: ")
            assert await call.read() == f"{PASSWORD}\n".encode()

        def write(data):
            call.send(messages.Part(kind="part", part={"stdout": data}))

        await _serve(server, call.request["command"], call.read, write)
        return {}

    return script


class _Direction:
    """One way along a link. Packets queue for its bandwidth, and then travel for its latency."""

    def __init__(self, server):
        self._server = server
        self.bytes = 0
        self._free_at = 0
        self._sending, self._packets = trio.open_memory_channel(math.inf)

    def send(self, data):
        if self._server.silent:
            return
        self.bytes += len(data)
        for start in range(0, len(data), _PACKET_BYTES):
            packet = data[start : start + _PACKET_BYTES]
            begins = max(self._free_at, self._server.stalled_until, trio.current_time())
            self._free_at = begins + len(packet) / self._server.bandwidth
            self._sending.send_nowait((self._free_at + self._server.latency, packet))

    async def receive(self):
        arrival, packet = await self._packets.receive()
        await trio.sleep_until(arrival)
        return packet


class MemoryPipe(Pipe):
    def __init__(self, server, command, tasks):
        super().__init__()
        self.closed_at = None
        self._up, self._down = _Direction(server), _Direction(server)
        self._scope = trio.CancelScope()
        tasks.start_soon(self._run, server, command)

    @property
    def bytes(self):
        return self._up.bytes + self._down.bytes

    def send(self, data):
        self._up.send(data)

    def _release(self):
        self.closed_at = trio.current_time()
        self._scope.cancel()

    async def _run(self, server, command):
        with self._scope:
            async with trio.open_nursery() as far_end:
                far_end.start_soon(_serve, server, command, self._up.receive, self._down.send)
                while True:
                    data = await self._down.receive()
                    self.receiver(data)


class Server(Transport):
    """A transport, and the host at its far end. A test may change any attribute at any time."""

    endpoint = "box:22"

    def __init__(self, tasks, name="memory"):
        self.name = name
        self.latency = 0  # seconds, each way
        self.bandwidth = math.inf  # bytes a second, each way
        self.stalled_until = 0  # what is sent before then is held
        self.silent = False  # whether all that is sent is dropped
        self.login_seconds = 0
        self.question = None  # that each login asks
        self.refusal = None  # the exception that each login ends with
        self.scripts = {"host_ping": takes(0), "mutation_forget": takes(0)}  # by operation
        self.logins = []  # the time at which each began
        self.pipes = []
        self.calls = []
        self._tasks = tasks

    async def open(self, argv, login):
        self.logins.append(trio.current_time())
        if self.question is not None:
            await login.answer(self.question, "", "")
        await trio.sleep(self.login_seconds)
        if self.refusal is not None:
            raise self.refusal
        self.pipes.append(MemoryPipe(self, " ".join(argv), self._tasks))
        return self.pipes[-1]

    def calls_of(self, operation):
        return [call for call in self.calls if call.operation == operation]

    def arrivals(self, operation):
        return [call.arrived for call in self.calls_of(operation)]

    def cut(self):
        for pipe in self.pipes:
            pipe.close()

    def go_down(self):
        self.refusal = FarhandError("unreachable", "connection refused")
        self.cut()


def client(identity="me", *, types_after=None, connect_timeout=None):
    """A client to log in for. With `types_after`, a person answers each prompt in that time."""

    async def ask(host, question, secret):
        await trio.sleep(types_after)
        return PASSWORD

    return LoginContext(identity, {}, None, connect_timeout, None if types_after is None else ask)


class Pending:
    """Something that runs in the background. Its outcome is a result or a `FarhandError`."""

    def __init__(self, tasks, function):
        self.scope = trio.CancelScope()
        self.ended_at = self._outcome = None
        self._ended = trio.Event()
        tasks.start_soon(self._run, function)

    async def _run(self, function):
        with self.scope:
            try:
                self._outcome = await function()
            except FarhandError as error:
                self._outcome = error
        self.ended_at = trio.current_time()
        self._ended.set()

    async def outcome(self):
        with trio.fail_after(2000):  # Keepalives would keep a stuck test running for ever.
            await self._ended.wait()
        return self._outcome

    async def ending(self):
        """Its error's code or "ok", and the time at which it ended."""
        outcome = await self.outcome()
        return outcome.code if isinstance(outcome, FarhandError) else "ok", self.ended_at


class Simulation:
    """Every call goes to `host`, which `server` leads to."""

    def __init__(self, core, tasks):
        self.core, self.tasks = core, tasks
        self.server = Server(tasks)
        self.host = self.new_host(self.server)
        self._caller = Caller(core, 0o022)
        core.pool.host = self._only_host
        core.pool.ssh_settings = lambda host: None

    async def _only_host(self, name, context):
        return self.host

    def new_host(self, *transports):
        return DirectHost("box", transports, HostOptions(), self.core.pool.services)

    def configure(self, **settings):
        text = "".join(f"{name} = {value}\n" for name, value in settings.items())
        Path(locations.config_directory(), "config.toml").write_text(text)
        self.core.config()

    def start(self, function, *arguments, **options):
        return Pending(self.tasks, partial(function, *arguments, **options))

    def exchange(self, name, **params):
        """A client's request, not yet begun. The parts of its stream are dropped."""
        method = methods.named(name)
        request = method.request(host="box", **params)
        return Exchange(self.core, self._caller, method, request, _drop, None)

    def call(self, name, **params):
        return self.start(perform, self.exchange(name, **params))


async def _drop(part):
    await trio.lowlevel.checkpoint()
