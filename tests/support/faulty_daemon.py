"""The real daemon, but its workers carry `fault_hooks`. Arguments: a trap directory, variants."""

import sys
from pathlib import Path

from farhand.daemon.hosts import worker_code
from farhand.daemon.mutations.locks import LockTable
from farhand.daemon.server import main

trap, *variants = sys.argv[1:]
sources = worker_code.sources()
hooks = Path(__file__).with_name("fault_hooks.py").read_text()
sources["fault_hooks"] = f"TRAP, VARIANTS = {trap!r}, {variants!r}\n{hooks}"
sources["farhand.worker.runtime.server"] += "\nimport fault_hooks\n"
if "unlocked" in variants:
    LockTable._blocked = lambda self, claim: False
main.run(detached=True)
