"""What the table of methods promises, checked on a running daemon for any method."""

import fcntl

from tests.support.policy import attempt, plant, record_size, records, rule, set_policy
from tests.support.wire import WireError

_FILES = {"dir/file": "old\n", "dir/held": "old\n", "dir/other": "old\n"}


def _fresh(sandbox):
    """A connection whose calls go to a new directory, with no policy yet."""
    set_policy(sandbox)
    wire, root = sandbox.connect(), plant(sandbox.new_directory(), _FILES)
    wire.defaults = {"cwd": root}
    return wire, root


def _snapshot(root):
    return {
        str(path.relative_to(root)): (path.stat().st_mode, path.is_dir() or path.read_text())
        for path in root.rglob("*")
    }


def _recorded_outcomes(sandbox, method, start):
    return [entry["outcome"] for entry in records(sandbox, start) if entry["method"] == method]


def check_refused(sandbox, method, params, access, path=None):
    """A rule for the whole host, or for one path, refuses the call, and that is recorded."""
    wire, root = _fresh(sandbox)
    set_policy(sandbox, rule(access, root / path if path else "/"))
    before, start = _snapshot(root), record_size(sandbox)
    assert attempt(wire, method, **params)[0] == "denied"
    assert _snapshot(root) == before
    assert _recorded_outcomes(sandbox, method, start) == ["denied"]


def observe(sandbox, method, params):
    """Make the call. Returns whether it changed a file, and whether it was recorded."""
    wire, root = _fresh(sandbox)
    wire.call("write", path="dir/file", content="older\n")  # so that there is something to undo
    wire.call("write", path="dir/file", content=_FILES["dir/file"])
    before, start = _snapshot(root), record_size(sandbox)
    attempt(wire, method, **params)
    return _snapshot(root) != before, bool(_recorded_outcomes(sandbox, method, start))


def check_ordered(sandbox, method, params):
    """Sent behind a removal that has to wait, the call ends as if it had been sent afterwards."""

    def run(*, pipelined):
        wire, root = _fresh(sandbox)
        with open(root / "dir/held") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            wire.send("write", path="dir/held", content="new\n")
            removal = wire.send("remove", path="dir", recursive=True)
            if pipelined:
                call = wire.send(method, **params)
                wire.call("bash", command="sleep 0.2")  # time for a call that does not wait
        wire.wait(removal)
        try:
            wire.wait(call if pipelined else wire.send(method, **params))
        except WireError as error:
            return error.code, _snapshot(root)
        return "ok", _snapshot(root)

    assert run(pipelined=True) == run(pipelined=False)
