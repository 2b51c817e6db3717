"""Many clients on many hosts, with links dropping, clients vanishing and output floods.

Every reply is checked, and the daemon's memory, tasks and descriptors and the processes around it
are sampled throughout. For the full run of 200 clients on 20 hosts for ten minutes:

    python -m tests.support.load_run
"""

import argparse
import os
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from tests.support.processes import resident_megabytes
from tests.support.sandbox import Sandbox
from tests.support.waiting import wait_until
from tests.support.wire import Wire, WireError

LINK_TROUBLE = ("unreachable", "outcome_unknown", "fenced")
FLOOD_BYTES = 20_000_000


class Sample(NamedTuple):
    megabytes: float
    tasks: int
    descriptors: int
    processes: int
    largest_worker_megabytes: float


class Client:
    """Owns one file on each host, and so knows what every answer about it must be."""

    def __init__(self, run, number):
        self._run, self._name = run, f"client{number}"
        self._chance = random.Random(number)
        self._known = {}  # host: what its file holds, unless a failure has left that open
        self._wire = Wire(run.sandbox.socket, timeout=200)

    def work(self):
        actions = [self._write, self._edit, self._read, self._grep, self._ls, self._bash]
        actions += [self._vanish, self._flood]
        with self._wire:
            while not self._run.done.wait(self._chance.expovariate(1 / self._run.pause)):
                host = self._chance.choice(self._run.hosts).name
                (action,) = self._chance.choices(actions, [20, 20, 40, 5, 5, 10, 2, 0.2])
                self._wire.defaults = {"host": host}
                try:
                    right = (action if host in self._known else self._write)(host)
                    outcome = "right" if right else f"WRONG {action.__name__}"
                except WireError as error:
                    outcome = error.code if error.code in LINK_TROUBLE else f"WRONG {error}"
                self._run.outcomes.append(outcome)

    def _fresh(self, host):
        return f"{host} {self._name} {self._chance.getrandbits(64)}"

    def _write(self, host):
        text = self._fresh(host)
        self._known.pop(host, None)
        path = f"{self._name}/f"
        with Wire(self._run.sandbox.socket, timeout=200) as unchecked:
            result = unchecked.call("write", host=host, path=path, content=text)
        self._known[host] = text
        return (result["host"], result["size"]) == (host, len(text))

    def _read(self, host):
        text = self._wire.call("read", path=f"{self._name}/f")["text"]
        return text == self._known[host]

    def _edit(self, host):
        old, new = self._known[host], self._fresh(host)
        self._read(host)
        del self._known[host]
        edits = [{"old_text": old, "new_text": new}]
        diff = self._wire.call("edit", path=f"{self._name}/f", edits=edits)["diff"]
        self._known[host] = new
        return f"+{new}" in diff

    def _grep(self, host):
        matches = self._wire.call("grep", pattern=host, path=self._name, glob="f")["matches"]
        return [match["text"] for match in matches] == [self._known[host]]

    def _ls(self, host):
        return "f" in [entry["name"] for entry in self._wire.call("ls", path=self._name)["entries"]]

    def _bash(self, host):
        text = self._fresh(host)
        return self._wire.call("bash", command="cat", stdin=text)["stdout"] == text

    def _vanish(self, host):
        with Wire(self._run.sandbox.socket, timeout=200) as doomed:
            doomed.send("bash", host=host, command="sleep 1000")
            doomed.send("write", host=host, path=f"{self._name}/never", input=True, content="x")
            doomed.next_data(doomed.send("bash", host=host, command="yes", stream=True))
            doomed.socket.sendall(b"\x94\x00")
        return True

    def _flood(self, host):
        result = self._wire.call("bash", command=f"yes | head -c {FLOOD_BYTES}")
        return (result["total_bytes"], result["stdout"]) == (FLOOD_BYTES, "y\n" * 1900)


class Run:
    def __init__(self, sandbox, hosts, pause):
        """Each client waits about `pause` seconds between calls."""
        self.sandbox, self.pause = sandbox, pause
        self.hosts = [
            sandbox.add_host(f"host{n}", delay=0, transport="ssh" if n % 4 == 1 else "asyncssh")
            for n in range(hosts)
        ]
        self.done = threading.Event()
        self.outcomes, self.samples, self.cuts = [], [], 0
        self._observer = sandbox.connect()
        self._pid = sandbox.daemon_pid()

    def sample(self):
        processes, sizes = self.sandbox.processes(), [0]
        for pid in (pid for pid, command in processes.items() if command.startswith("python3 -I")):
            with suppress(IndexError):  # It has just ended.
                sizes.append(resident_megabytes(pid))
        return Sample(
            round(resident_megabytes(self._pid)),
            self._observer.call("status")["tasks"],
            len(os.listdir(f"/proc/{self._pid}/fd")),
            len(processes),
            round(max(sizes)),
        )

    def _connect_all(self):
        for host in self.hosts:
            self._observer.call("bash", host=host.name, command="true")

    def run(self, clients, seconds):
        """Returns the samples at rest, before and after."""
        self._connect_all()
        before, chance = self.sample(), random.Random(0)
        with ThreadPoolExecutor(clients) as pool:
            working = [pool.submit(Client(self, number).work) for number in range(clients)]
            try:
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    time.sleep(2)
                    self.samples.append(self.sample())
                    chance.choice(self.hosts).relay.cut()
                    self.cuts += 1
            finally:
                self.done.set()
            for each in working:
                each.result()
        self._connect_all()
        wait_until(
            lambda: all(a <= b for a, b in zip(self.sample()[1:4], before[1:4], strict=True)), 60
        )
        return before, self.sample()

    def wrong(self):
        stray = [path for host in self.hosts for path in host.home.glob("client*/[!f]*")]
        return [outcome for outcome in self.outcomes if outcome.startswith("WRONG")] + stray


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"clients": 200, "hosts": 20, "seconds": 600}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with Sandbox() as sandbox:
        run = Run(sandbox, arguments.hosts, pause=1)
        before, after = run.run(arguments.clients, arguments.seconds)
        wrong = run.wrong()
    print(
        dict(Counter(run.outcomes)), f"{run.cuts} links cut", f"at rest before: {before}", sep="\n"
    )
    fifth = max(1, len(run.samples) // 5)
    for start in range(0, 5 * fifth, fifth):
        print(
            "under load:",
            Sample(*map(median, zip(*run.samples[start : start + fifth], strict=True))),
        )
    print(f"at rest after: {after}", *wrong, sep="\n")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
