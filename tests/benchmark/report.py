"""Keeping each group's latest run, and writing those runs into the performance page."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

from scripts.peer_programs import PORTAL_VERSION, SSH_MCP_VERSION
from tests.benchmark.chart import chart
from tests.benchmark.groups import GROUPS
from tests.benchmark.rows import Row, table
from tests.support.programs import CHECKOUT, TOOLS, program

RESULTS = TOOLS / "benchmark.json"
PAGE = CHECKOUT / "docs/performance.md"


def section(group, rows):
    return f"### {GROUPS[group].__doc__} (`{group}`)\n\n{table(rows)}\n"


def _kept():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def keep(group, rows):
    run = {"machine": _machine(), "rows": [asdict(row) for row in rows]}
    RESULTS.write_text(json.dumps(_kept() | {group: run}, indent=1))


def write():
    kept = _kept()
    if missing := [group for group in GROUPS if group not in kept]:
        raise SystemExit(f"no report, since these have had no full run: {' '.join(missing)}")
    runs = {group: [Row(**row) for row in kept[group]["rows"]] for group in GROUPS}
    rows = [row for run in runs.values() for row in run]
    verdicts = [row.verdict for row in rows if row.verdict]
    parts = {
        "machine": "\n\n".join(dict.fromkeys(kept[group]["machine"] for group in GROUPS)),
        "score": f"{verdicts.count('met')} of the {len(verdicts)} targets below are met.",
        "tables": "\n".join(section(group, run) for group, run in runs.items()).rstrip(),
    }
    page = PAGE.read_text()
    for name, text in parts.items():
        page = _between_markers(page, name, text)
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart([row for row in rows if row.peer and row.verdict]))


def _between_markers(page, name, text):
    begin, end = f"<!-- generated: {name} -->", f"<!-- end: {name} -->"
    return f"{page[: page.index(begin)]}{begin}\n\n{text}\n\n{page[page.index(end) :]}"


def _machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    facts = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"{memory:.0f} GiB",
        platform.freedesktop_os_release()["PRETTY_NAME"],
        f"Python {platform.python_version()}",
        f"OpenSSH {_version('ssh', '-V')}",
        *(f"{name} {_version(name, '--version')}" for name in ("rsync", "rg")),
        f"portal-mcp-server {PORTAL_VERSION}",
        f"ssh-mcp {SSH_MCP_VERSION}",
    ]
    return ", ".join(facts) + "."


def _version(name, flag):
    said = subprocess.check_output([program(name), flag], stderr=subprocess.STDOUT, text=True)
    return re.search(r"\d+(\.\d+)+", said)[0]
