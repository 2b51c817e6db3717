"""Reading what `farhand doctor --json` prints."""

import json


def parse(done):
    """The checks by name. The exit status must agree with them, and each failure have a fix."""
    report = json.loads(done.stdout)
    checks = {check["name"].strip(): check for check in report["checks"]}
    assert report["ok"] == (not failures(checks))
    assert done.returncode == (0 if report["ok"] else 1)
    assert all(bool(check["fix"]) != check["ok"] for check in checks.values())
    return checks


def failures(checks):
    return [name for name, check in checks.items() if not check["ok"]]
