"""Many clients edit a few files through mixed aliases while everything is broken around them.

Each edit adds a token and so can be counted afterwards. For a longer run than the test suite's:

    python -m tests.support.fault_run [EDITS [SEED]]
"""

import argparse
import itertools
import os
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.faults import Faults
from tests.support.sandbox import Sandbox
from tests.support.waiting import wait_until
from tests.support.wire import Wire, WireError

CLIENTS = 32
HOSTS = ("one", "two", "local")
RENAMED, LINKED = ("a", "b", "c"), ("x",)
STEPS = 32  # More than any edit has.
FAULTS = ("kill worker", "cut", "kill worker", "silence", "kill worker", "cut", "kill daemon")
UNTOLD = ("outcome_unknown", "daemon killed")
WHOLE = re.compile(r"BEGIN\n(?:t\d+\n)*END\n")


@dataclass
class History:
    outcomes: dict = field(default_factory=dict)  # token: (file, "ok" or an error's code)
    torn_reads: int = 0
    reads: int = 0
    faults: Counter = field(default_factory=Counter)  # (fault, step)
    contents: dict = field(default_factory=dict)
    leftovers: list = field(default_factory=list)

    def violations(self):
        found = [f"{self.torn_reads} torn reads"] * bool(self.torn_reads)
        found += [f"{name} was left behind" for name in self.leftovers]
        found += [
            f"{name} is torn" for name, text in self.contents.items() if not WHOLE.fullmatch(text)
        ]
        counts = {name: Counter(text.split()) for name, text in self.contents.items()}
        for token, (name, outcome) in self.outcomes.items():
            allowed = (0, 1) if outcome in UNTOLD else (int(outcome == "ok"),)
            if counts[name][token] not in allowed:
                found.append(f"{token} got {outcome}, and is in {name} {counts[name][token]} times")
        return found

    def summary(self):
        outcomes = Counter(outcome for _, outcome in self.outcomes.values())
        faults = Counter(fault for fault, _ in self.faults.elements())
        return f"edits {dict(outcomes)}, faults {dict(faults)}, {self.reads} reads"


class Run:
    def __init__(self, sandbox, edits, seed, *variants):
        self.history = History()
        self._sandbox, self._edits, self._seed = sandbox, edits, seed
        (sandbox.config_dir / "config.toml").write_text("dead_after = 4\n")
        first = sandbox.add_host("one", delay=0)
        second = sandbox.add_host("two", sshd=first.sshd, delay=0, transport="ssh")
        self._relays = first.relay, second.relay
        self._faults = Faults(sandbox, *variants)
        self._tokens = itertools.count()
        self._done = threading.Event()
        self._directory = directory = sandbox.new_directory()
        (directory / "here").symlink_to(".")
        for name in RENAMED + LINKED:
            (directory / name).write_text("BEGIN\nEND\n")
            (directory / f"{name}-soft").symlink_to(name)
        for name in LINKED:
            os.link(directory / name, directory / f"{name}-hard")

    def run(self, *, faults=True):
        with ThreadPoolExecutor(CLIENTS + 2) as pool:
            around = [pool.submit(self._read), *([pool.submit(self._break)] if faults else [])]
            try:
                list(pool.map(self._edit, range(CLIENTS)))
            finally:
                self._done.set()
            for each in around:
                each.result()
        with self._connect() as wire:
            wait_until(lambda: not (faults and wire.call("fences")["fences"]), 60)
            for host in HOSTS:  # The next contact clears up after a worker that was killed.
                wire.call("disconnect", host=host)
                wire.call("ls", host=host)
        for name in RENAMED + LINKED:
            self.history.contents[name] = (self._directory / name).read_text()
        self.history.leftovers = list(self._directory.glob(".farhand*"))
        return self.history

    def _connect(self):
        for _ in range(1200):
            with suppress(OSError):
                wire = Wire(self._sandbox.socket, timeout=150)
                wire.defaults = {"cwd": self._directory}
                return wire
            time.sleep(0.05)
        raise AssertionError("the daemon never came back")

    def _edit(self, client):
        chance, wire = random.Random(f"{self._seed} {client}"), self._connect()
        while (number := next(self._tokens)) < self._edits:
            name = chance.choice(RENAMED + LINKED)
            spellings = [name, f"{name}-soft", f"here/{name}", *[f"{name}-hard"] * (name in LINKED)]
            edits = [{"old_text": "END", "new_text": f"t{number}\nEND"}]
            try:
                wire.call(
                    "edit", host=chance.choice(HOSTS), path=chance.choice(spellings), edits=edits
                )
                outcome = "ok"
            except WireError as error:
                outcome = error.code
            except ConnectionError:
                outcome = "daemon killed"
                wire.close()
                wire = self._connect()
            self.history.outcomes[f"t{number}"] = name, outcome
        wire.close()

    def _read(self):
        for name in itertools.cycle(RENAMED):
            if self._done.wait(0.002):
                return
            self.history.reads += 1
            self.history.torn_reads += not WHOLE.fullmatch((self._directory / name).read_text())

    def _break(self):
        chance = random.Random(self._seed)
        steps = itertools.cycle(chance.sample(range(1, STEPS + 1), STEPS))
        for fault, step in zip(itertools.cycle(FAULTS), steps):
            seen = len(self.history.outcomes)  # Paced by the edits, so a slow machine gets as many.
            while len(self.history.outcomes) < seen + 100:
                if self._done.wait(0.01):
                    return
            self._faults.arm(step)
            while len(self.history.outcomes) < seen + 200 and not self._faults.sprung(step):
                if self._done.wait(0.001):
                    break
            if not self._faults.disarm(step):
                with self._faults.stopped() as worker:
                    self._inflict(fault, worker, chance.choice(self._relays))
                self.history.faults[fault, worker.step] += 1

    def _inflict(self, fault, worker, relay):
        if fault == "kill worker":
            worker.kill()
        elif fault == "cut":
            for each in self._relays:
                each.cut()
        elif fault == "silence":
            relay.silence()
            relay.restore()
        else:
            self._faults.kill_daemon()
            self._faults.start_daemon()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("edits", type=int, nargs="?", default=50_000)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    arguments = parser.parse_args()
    with Sandbox() as sandbox:
        history = Run(sandbox, arguments.edits, arguments.seed).run()
    print(history.summary(), *history.violations(), sep="\n")
    sys.exit(bool(history.violations()))
